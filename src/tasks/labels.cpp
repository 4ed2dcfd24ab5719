#include "tasks/labels.h"

#include <algorithm>
#include <map>
#include <set>

#include <cmath>
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "files/image.h"
#include "files/tensor_file.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

// For each sample, the place in `files` of the one that bears its name.
std::vector<size_t> match_files(const Path& origin, const std::vector<std::string>& files, const SampleSource& samples,
                                const char* noun) {
  std::map<std::string, std::set<size_t>> known;
  for (size_t place = 0; place < files.size(); ++place) {
    for (const std::string& key : file_keys(files[place])) known[key].insert(place);
  }
  std::vector<size_t> places;
  for (const std::string& name : sample_names(samples)) {
    const std::vector<std::string> keys = file_keys(name);
    const auto key =
        std::ranges::find_if(keys, [&](const std::string& candidate) { return known.contains(candidate); });
    if (key == keys.end()) break;
    if (known[*key].size() > 1) fail("{}: has several {}s that could be for sample '{}'", origin.string(), noun, name);
    places.push_back(*known[*key].begin());
  }
  if (places.size() == samples.size()) return places;
  // Arrays in memory, or stacked in one file, have no names to go by.
  const std::string name = samples.load(places.size()).name;
  const bool is_nameless = name.ends_with(']') || name == "sample" || name.starts_with("sample ");
  if (places.empty() && is_nameless && files.size() == samples.size()) {
    for (size_t place = 0; place < files.size(); ++place) places.push_back(place);
    return places;
  }
  fail("{}: has no {} for sample '{}'; it has {}, such as '{}'. {}", origin.string(), noun, name,
       count_of(files.size(), noun), printable(files.front()),
       is_nameless ? "Samples without names need exactly one each, in order"
                   : "They are matched by the file's name, whatever its extension");
}

// The members of COCO's file, under its names.
struct CocoImage {
  std::string file_name;
  double height = 0;
  double width = 0;
  LAYERSCOPE_FIELDS(file_name, height, width);
};

const Json& coco_list(const Json& file, const char* name, const std::string& origin) {
  if (!file.is_object() || !file.contains(name) || !file[name].is_array())
    fail("{}: has no list of \"{}\"; expected COCO's annotations, with images, annotations and categories", origin,
         name);
  return file[name];
}

// Tables that pass through pandas write the id 1 as 1.0.
Json coco_member(const Json& entry, const char* name, const std::string& where) {
  constexpr double largest_exact = 9e15;
  if (!entry.is_object() || !entry.contains(name) || entry[name].is_null())
    fail("{}: an entry has no \"{}\"", where, name);
  const Json& value = entry[name];
  const bool is_whole = value.is_number_float() && std::abs(value.get<double>()) < largest_exact &&
                        value == std::trunc(value.get<double>());
  return is_whole ? Json(value.get<int64_t>()) : value;
}

template <typename T>
T coco_value(const Json& entry, const char* name, const std::string& where) {
  T value{};
  from_json(coco_member(entry, name, where), value, where + "." + name);
  return value;
}

std::vector<Category> coco_categories(const Json& file, const std::string& origin) {
  std::vector<Category> categories;
  for (const Json& entry : coco_list(file, "categories", origin)) {
    const auto id = coco_value<int64_t>(entry, "id", origin + ": categories");
    categories.push_back(
        {id, entry.value("name", Json()).is_string() ? entry["name"].get<std::string>() : std::to_string(id)});
  }
  if (categories.empty()) fail("{}: lists no categories", origin);
  std::ranges::sort(categories, {}, &Category::id);
  if (const auto twice = std::ranges::adjacent_find(categories, {}, &Category::id); twice != categories.end())
    fail("{}: has two categories with the id {}", origin, twice->id);
  return categories;
}

void read_coco(const Path& path, const SampleSource& samples, Labels& labels) {
  const std::string& origin = labels.origin;
  const Json file = parse_json(read_file(path), origin);
  std::vector<Truth> pictures;
  std::vector<std::string> names;
  std::map<std::string, size_t> by_id;  // Ids may be numbers or text.
  for (const Json& entry : coco_list(file, "images", origin)) {
    const Json id = coco_member(entry, "id", origin + ": images");
    CocoImage image;
    from_json(entry, image, origin + ": images");
    if (image.file_name.empty() || !(image.height >= 1 && image.height < 1e9 && image.width >= 1 && image.width < 1e9))
      fail("{}: image {} needs a file_name, a width and a height", origin, dump_json(id));
    if (!by_id.emplace(dump_json(id), pictures.size()).second)
      fail("{}: has two images with the id {}", origin, dump_json(id));
    pictures.push_back({.picture = id.is_number_integer() ? id.get<int64_t>() : std::ssize(pictures),
                        .height = static_cast<int64_t>(image.height),
                        .width = static_cast<int64_t>(image.width)});
    names.push_back(image.file_name);
  }
  if (pictures.empty()) fail("{}: lists no images", origin);
  labels.categories = coco_categories(file, origin);
  const std::string where = origin + ": annotations";
  for (const Json& entry : coco_list(file, "annotations", origin)) {
    const std::string image = dump_json(coco_member(entry, "image_id", where));
    const auto box = coco_value<std::vector<double>>(entry, "bbox", where);
    const auto category = coco_value<int64_t>(entry, "category_id", where);
    if (box.size() != 4 || !(box[2] >= 0 && box[3] >= 0) || std::isnan(box[0] + box[1]))
      fail("{}: found the bbox {}, expected [left, top, width, height]", origin, dump_json(entry["bbox"]));
    if (!std::ranges::binary_search(labels.categories, category, {}, &Category::id))
      fail("{}: a box has the category_id {}, which is not among its categories", origin, category);
    const Json crowd = entry.value("iscrowd", Json());
    // A file that was cut down to some images often keeps the boxes of the others.
    if (by_id.contains(image))
      pictures[by_id.at(image)].boxes.push_back(
          {box[0], box[1], box[2], box[3], category, crowd == 1 || crowd == true});
  }
  for (const size_t place : match_files(path, names, samples, "image")) labels.samples.push_back(pictures[place]);
  if (std::ranges::all_of(labels.samples, [](const Truth& truth) { return truth.boxes.empty(); }))
    fail("{}: has no box for any of the {}; check its image_id values", origin, count_of(samples.size(), "sample"));
}

void list_arrays(const Path& folder, const SampleSource& samples, Labels& labels) {
  std::vector<Path> files = list_tree(folder);
  const bool has_text = std::ranges::count(files, ".txt", extension_of) > 0;
  std::erase_if(files, [](const Path& file) { return extension_of(file) != ".png" && extension_of(file) != ".npy"; });
  if (files.empty()) {
    fail("{}: holds no .png or .npy files; expected a mask or an array for each sample.{}", folder.string(),
         has_text ? " For boxes, convert YOLO's text files to COCO's JSON." : "");
  }
  std::vector<std::string> names;
  for (const Path& file : files) names.push_back(file.lexically_relative(folder).string());
  for (const size_t place : match_files(folder, names, samples, "file"))
    labels.samples.push_back({.array = files[place]});
}

bool is_coco_file(const Path& path) {
  constexpr size_t head_bytes = 256;
  if (!std::filesystem::is_regular_file(path)) return false;
  if (extension_of(path) != ".json" && !trim(decode_text(read_head(path, head_bytes))).starts_with('{')) return false;
  const std::string text = read_text(path);
  return text.find("\"images\"") != std::string::npos || text.find("\"annotations\"") != std::string::npos;
}

}  // namespace

Labels open_labels(const Path& path, const SampleSource& samples, const ImageOptions& image) {
  Labels labels{.origin = path.string(), .image = image};
  if (std::filesystem::is_directory(path)) {
    labels.kind = LabelKind::arrays;
    list_arrays(path, samples, labels);
  } else if (is_coco_file(path)) {
    labels.kind = LabelKind::boxes;
    read_coco(path, samples, labels);
  } else {
    labels.kind = LabelKind::classes;
    for (const int64_t label : read_labels(path, samples)) labels.samples.push_back({.label = label});
  }
  return labels;
}

Tensor read_label_array(const Path& path) {
  if (extension_of(path) == ".npy") return read_npy(path);
  const Tensor image = convert(parse_png_levels(MappedFile(path).bytes(), path.string()), DType::i32);
  const Shape& shape = image.shape();
  const std::span<const int32_t> levels = image.values<int32_t>();
  std::vector<int32_t> classes(shape[0] * shape[1]);
  for (size_t i = 0; i < classes.size(); ++i) {
    const int32_t* pixel = &levels[i * shape[2]];
    if (shape[2] >= 3 && (pixel[0] != pixel[1] || pixel[0] != pixel[2]))
      fail("{}: is in colour; expected a class number in each pixel, as grey levels or a palette's indices",
           path.string());
    classes[i] = pixel[0];
  }
  return Tensor::from({shape[0], shape[1]}, classes);
}

}  // namespace layerscope
