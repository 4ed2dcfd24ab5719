#include "fix/ranking.h"

#include <algorithm>
#include <atomic>

#include "base/parallel.h"
#include "fix/goal.h"

namespace layerscope {
namespace {

constexpr size_t most_sites_measured_alone = 40;
constexpr size_t first_groups = 16;
constexpr int splitting_rounds = 3;
constexpr size_t groups_split_in_a_round = 4;
// Of any output's noise. A group with less is not worth knowing better.
constexpr double least_share_to_split = 0.04;

struct Group {
  std::vector<size_t> sites;
  std::vector<Noise> by_sample;  // Empty until it is measured.
  Noise noise;
};

// Neighbours that reach the same outputs, and that cost alike to widen: the operands of products, or the others.
std::vector<Group> first_grouping(const Sensitivity& sensitivity, const std::vector<size_t>& sites) {
  const std::vector<size_t> reach = sensitivity.reach_classes();
  std::map<std::tuple<size_t, bool, bool>, std::vector<size_t>> classes;
  for (const size_t index : sites) {
    const Site& site = sensitivity.model().sites[index];
    classes[{reach[index], site.products.empty(), site.weight.has_value()}].push_back(index);
  }
  const size_t length = sites.size() <= most_sites_measured_alone ? 1 : sites.size() / first_groups;
  std::vector<Group> groups;
  for (const auto& [kind, members] : classes) {
    const size_t count = (members.size() + length - 1) / length;
    const size_t first = groups.size();
    groups.resize(first + count);
    for (size_t i = 0; i < members.size(); ++i) groups[first + i * count / members.size()].sites.push_back(members[i]);
  }
  return groups;
}

// Into halves of the own errors, so that a site with most of them soon stands alone.
Group split_off(Group& group, const std::vector<double>& own) {
  std::ranges::stable_sort(group.sites, std::greater(), [&](size_t site) { return own[site]; });
  double left = 0;
  for (const size_t site : group.sites) left += own[site] / 2;
  auto end = group.sites.begin();
  while (left > 0 && end + 1 < group.sites.end()) left -= own[*end++];
  end = std::max(end, group.sites.begin() + 1);
  Group rest{{end, group.sites.end()}};
  group = {{group.sites.begin(), end}};
  return rest;
}

void split_noisiest(std::vector<Group>& groups, const std::vector<double>& own) {
  Noise total(groups.front().noise.size());
  for (const Group& group : groups) std::ranges::transform(total, group.noise, total.begin(), std::plus());
  std::vector<std::pair<double, size_t>> shares;
  for (size_t index = 0; index < groups.size(); ++index) {
    double share = 0;
    for (size_t i = 0; i < total.size() && groups[index].sites.size() > 1; ++i)
      share = std::max(share, groups[index].noise[i] / (total[i] + no_noise));
    if (share >= least_share_to_split) shares.emplace_back(share, index);
  }
  std::ranges::sort(shares, std::greater());
  shares.resize(std::min(shares.size(), groups_split_in_a_round));
  for (const auto& [share, index] : shares) groups.push_back(split_off(groups[index], own));
}

}  // namespace

std::optional<std::map<size_t, Noise>> rank_sites(Sensitivity& sensitivity, const std::vector<size_t>& sites,
                                                  const Edits& edits, const std::function<bool()>& proceed) {
  std::vector<Group> groups = first_grouping(sensitivity, sites);
  std::vector<double> own(sensitivity.model().sites.size(), 1);
  if (groups.size() < sites.size())
    parallel_for(sites.size(),
                 [&](size_t i) { own[sites[i]] = sensitivity.own_error(sites[i], edits, 1).share() + no_noise; });
  for (int round = 0; round <= splitting_rounds && !groups.empty(); ++round) {
    if (round > 0) split_noisiest(groups, own);
    std::atomic<bool> stopped = false;
    parallel_for(groups.size(), [&](size_t i) {
      if (!groups[i].by_sample.empty()) return;
      if (proceed()) groups[i].by_sample = sensitivity.noise_by_sample(groups[i].sites, edits);
      if (groups[i].by_sample.empty()) stopped = true;
    });
    if (stopped) return std::nullopt;
    if (round == 0 && sites.size() == own.size()) {
      std::vector<std::vector<Noise>> parts;
      for (const Group& group : groups) parts.push_back(group.by_sample);
      sensitivity.weigh_samples(parts);
    }
    for (Group& group : groups) {
      if (group.noise.empty()) group.noise = sensitivity.weighted(group.by_sample);
    }
  }
  std::map<size_t, Noise> noise;
  for (const Group& group : groups) {
    double all = 0;
    for (const size_t site : group.sites) all += own[site];
    for (const size_t site : group.sites) {
      for (double& part : noise[site] = group.noise) part *= own[site] / all;
    }
  }
  return noise;
}

}  // namespace layerscope
