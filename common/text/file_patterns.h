// The patterns in the names of a job's files, such as %j.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "common/model/job_record.h"
#include "common/util/result.h"

namespace bridle {

// Replaces each %L, %3L or %{word} with what `value_of` gives for that name and width, if it gives anything.
using PatternValues = std::function<std::optional<std::string>(std::string_view name, size_t width)>;
std::string replace_patterns(std::string_view text, const PatternValues& value_of);

// For programs that take only digits for an id. %{number} is 12 for c12 and for its tasks. %{serial} is 12
// for c12 and 12000000007 for c12_7.
std::string number_of(const JobId& id);
std::string serial_of(const JobId& id);
JobId job_with_serial(uint64_t serial);

// What %{word} stands for in a job's variables, as far as its record tells.
using VariableValues = std::map<std::string, std::string, std::less<>>;
VariableValues values_of(const JobRecord& record);

// Expands each NAME=PATTERN. One that lacks a value is left out, and so an earlier one of that name stands.
std::vector<std::string> expand_variables(std::span<const std::string> patterns,
                                          const VariableValues& values);

// A percent sign that begins no pattern stands for itself. `node` is for %N.
std::string expand_patterns(std::string_view path, const JobSpec& job, std::string_view node);
// A path that expands to this one.
std::string escape_patterns(std::string_view path);
// Whether it has a pattern with one of those letters. %{serial} counts as %j, and %{number} as %A.
bool has_pattern(std::string_view path, std::string_view letters = "jAaxuN");
// A percent sign before any other letter is more likely a mistake than a name.
Status check_patterns(std::string_view path);

// "DIRECTORY/bridle-%j.out"
std::string default_output_in(std::string_view directory);

}  // namespace bridle
