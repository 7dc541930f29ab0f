// Starts a submitted script so that it has a real path, and yet runs the text that was submitted.
//
// Its path is the original's if that file still has the text. Otherwise it is a copy's, of the same name, in
// the job's scratch directory. Shells and Python are left with neither file open, so an edit cannot harm
// them, and their images can be restored on another node.

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "agent/helper/steps.h"
#include "common/util/files.h"

namespace bridle {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

constexpr size_t kMostLinkedSiblings = 10'000;

// How an interpreter is kept from reading the file as it goes.
enum class Reader {
  kBash,       // reads all of a file that it sources, and keeps BASH_SOURCE right
  kPosix,      // sources a file in memory, and is told what $0 is
  kWhole,      // reads it all before it runs any
  kPiecemeal,  // cannot be, as far as we know
};

struct Interpreter {
  Words words;      // of the #! line
  size_t name = 0;  // which of them names the language, as "bash" does after "/usr/bin/env"
  Words command;    // as the kernel would split that line
  Reader reader = Reader::kPiecemeal;
};

bool mentions_any(std::string_view text, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(phrases, [text](auto phrase) { return text.find(phrase) != text.npos; });
}

Reader reader_of(const std::string& program, std::string_view text) {
  std::error_code ignored;
  const std::string name = fs::path(program).filename();
  if (name == "bash" || (name == "sh" && fs::canonical(program, ignored).filename() == "bash")) {
    // With these a script asks whether it is being sourced, and if so it does nothing.
    return mentions_any(text, {"(return", "( return", "return 2>", "return 0 2>", "return >", "return &>"})
               ? Reader::kPiecemeal
               : Reader::kBash;
  }
  if (name == "sh" || name == "dash") {
    return Reader::kPosix;
  }
  const std::string language = name.substr(0, name.find_first_of("0123456789"));
  const auto whole = {"python", "pypy", "perl", "ruby", "julia", "node", "lua"};
  // Perl and Ruby keep the file open for the data after these.
  return std::ranges::count(whole, language) > 0 && !mentions_any(text, {"\n__DATA__", "\n__END__"})
             ? Reader::kWhole
             : Reader::kPiecemeal;
}

std::optional<Interpreter> interpreter_of(std::string_view text) {
  const std::string_view line = text.starts_with("#!") ? trim(text.substr(2, text.find('\n') - 2)) : "";
  const auto pieces = split(line);
  Interpreter found{.words = {pieces.begin(), pieces.end()}};
  if (pieces.empty() || access(found.words.front().c_str(), X_OK) != 0) {
    return std::nullopt;
  }
  found.command = {found.words.front()};
  if (pieces.size() > 1) {
    found.command.emplace_back(trim(line.substr(pieces.front().size())));
  }
  if (fs::path(pieces.front()).filename() == "env") {
    const auto is_name = [](auto word) { return !word.starts_with('-') && word.find('=') == word.npos; };
    found.name = (std::find_if(pieces.begin() + 1, pieces.end(), is_name) - pieces.begin()) % pieces.size();
  }
  found.reader = reader_of(found.words.at(found.name), text);
  return found;
}

// A submission adds a #! line and a last newline to a script that lacks them.
bool still_has_text(const std::string& path, std::string_view text) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size > std::ssize(text)) {
    return false;
  }
  std::string now = read_file(path).value_or("");
  now += now.ends_with('\n') ? "" : "\n";
  return text == (now.starts_with("#!") ? now : "#!/bin/bash\n" + now);
}

// Links to what is beside the original let the copy find its modules and data. The directory is closed to
// writing, since results that were put beside the copy would be purged with it.
Result<std::string> copy_to_scratch(const LaunchPlan& plan, const fs::path& original) {
  const auto scratch = value_in(plan.environment, "BRIDLE_SCRATCH");
  if (!scratch) {
    return fail("the job has no scratch directory");
  }
  const fs::path directory = fs::path(*scratch) / ".bridle-script";
  const std::string copy = directory / original.filename();
  std::error_code error;
  // A job that saves itself finds its scratch directory as it left it.
  chmod(directory.c_str(), S_IRWXU);
  fs::remove_all(directory, error);
  if (mkdir(directory.c_str(), S_IRWXU) != 0) {
    return fail_errno("cannot make {}", directory.string());
  }
  TRY(write_all(TRY(open_file(copy, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IXUSR)).get(), *plan.script));
  size_t count = 0;
  for (fs::directory_iterator sibling(original.parent_path(), error), end;
       !error && sibling != end && ++count <= kMostLinkedSiblings; sibling.increment(error)) {
    std::ignore = symlink(sibling->path().c_str(), (directory / sibling->path().filename()).c_str());
  }
  chmod(directory.c_str(), S_IRUSR | S_IXUSR);
  return copy;
}

// It needs no file on this node, and travels in the job's image.
Result<std::string> hold_in_memory(std::string_view text) {
  const int file = memfd_create("script", 0);
  TRY(write_all(file, text));
  return fmt::format("/proc/self/fd/{}", file);
}

// Absent where the script must run from memory.
std::optional<std::string> path_for(const LaunchPlan& plan, Reader reader) {
  const fs::path named = fs::path(plan.directory) / plan.command.front();
  fs::path original;
  for (const fs::path& part : named) {
    original = part == "." ? original : original / part;
  }
  if (reader != Reader::kPiecemeal && still_has_text(original, *plan.script)) {
    return original;
  }
  // No other node could restore a job that holds a file in this one's scratch directory.
  if (reader == Reader::kPiecemeal && plan.isolated) {
    return std::nullopt;
  }
  const auto copy = copy_to_scratch(plan, original);
  if (!copy) {
    std::ignore = write_all(STDERR_FILENO, fmt::format("bridle: the script runs from memory, with no path of "
                                                       "its own: {}\n",
                                                       copy.error().message));
    return std::nullopt;
  }
  return *copy;
}

// The words that come before the script's path.
Result<Words> interpreter_command(const Interpreter& interpreter, std::string_view text) {
  if (interpreter.reader != Reader::kBash && interpreter.reader != Reader::kPosix) {
    return interpreter.command;
  }
  Words words = interpreter.words;
  if (words.back() == "-" || words.back() == "--") {
    words.pop_back();
  }
  std::string source = "\"$0\"";
  if (interpreter.reader == Reader::kBash) {
    // With -c and ssh's variables it would read ~/.bashrc.
    words.insert(words.begin() + static_cast<ptrdiff_t>(interpreter.name) + 1, "--norc");
  } else {
    source = TRY(hold_in_memory(text));
  }
  // The exit keeps the shell from replacing itself with the script's last command.
  words.insert(words.end(), {"-c", fmt::format(". {}; exit", source)});
  return words;
}

}  // namespace

Error exec_script(const LaunchPlan& plan) {
  const auto interpreter = interpreter_of(*plan.script);
  const auto path = interpreter ? path_for(plan, interpreter->reader) : std::nullopt;
  if (!path) {
    const auto held = hold_in_memory(*plan.script);
    return held ? exec_program(*held, plan.command, plan.environment) : held.error();
  }
  auto command = interpreter_command(*interpreter, *plan.script);
  if (!command) {
    return command.error();
  }
  command->push_back(*path);
  command->insert(command->end(), plan.command.begin() + 1, plan.command.end());
  return exec_program(command->front(), *command, plan.environment);
}

}  // namespace bridle
