#pragma once

#include "report/terminal_text.h"

namespace layerscope {

// What each output was taken for, its metric unless the verdict gives it, and what changed.
std::string format_tasks(const Result& result, const ShortNames& names);

// Only what the outputs were taken for, where a goal rests on that.
std::string format_task_readings(const Result& result, const ShortNames& names);

}  // namespace layerscope
