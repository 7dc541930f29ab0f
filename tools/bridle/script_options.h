#pragma once

#include <functional>

#include "tools/bridle/command.h"
#include "tools/compat/dialects/draft.h"

// A script's #BRIDLE lines, by themselves or on top of another system's directives.
namespace bridle::cli {

// `submit` as it was typed, with those lines before its own options.
Result<Invocation> with_directives(const Invocation& typed, const compat::Script& script);

// Reads the directives of the draft's script in that dialect, and lets its #BRIDLE lines and then `typed`
// overrule them.
Status read_into(compat::Draft& draft, const compat::Dialect& dialect, const Invocation& typed);

// Completes the draft, prints its notices, and submits it to the first of its queues that takes it.
Result<Accepted> submit_draft(compat::Draft& draft, const compat::Dialect& dialect,
                              const std::function<void(std::string_view)>& notify);

}  // namespace bridle::cli
