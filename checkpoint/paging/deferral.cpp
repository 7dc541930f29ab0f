#include "checkpoint/paging/deferral.h"

#include <checkpoint.pb-c.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "checkpoint/criu/image_messages.h"
#include "checkpoint/images/file_state.h"
#include "checkpoint/images/layers.h"
#include "common/proto/codec.h"
#include "common/util/files.h"

namespace bridle::checkpoint {
namespace {

// More than a thread's stack, which CRIU writes to from outside.
constexpr uint64_t kLeastDeferredMapping = 16 << 20;

struct Mapping {
  AddressRange range;
  int64_t protection = 0;
  int64_t flags = 0;
  int64_t status = 0;
  int64_t advice = 0;  // a bit for each of madvise's

  [[nodiscard]] bool is_advised(int kind) const { return (advice >> kind & 1) != 0; }

  static void fields(auto& self, auto&& field) {
    field("start", self.range.start);
    field("end", self.range.end);
    field("prot", self.protection);
    field("flags", self.flags);
    field("status", self.status);
    field("madv", self.advice);
  }
};

struct Mappings {
  std::vector<Mapping> all;

  static void fields(auto& self, auto&& field) { field("vmas", self.all); }
};

struct PageMapHead {
  int64_t pages_file = 0;

  static void fields(auto& self, auto&& field) { field("pages_id", self.pages_file); }
};

struct PageMapEntry {
  static constexpr int64_t kInParent = 1;
  static constexpr int64_t kLazy = 2;
  static constexpr int64_t kPresent = 4;

  uint64_t start = 0;
  uint64_t short_count = 0;
  int64_t flags = 0;
  std::optional<uint64_t> count;  // from CRIU 4.2

  static PageMapEntry of(AddressRange range, int64_t flags) {
    const uint64_t pages = range.size() / getpagesize();
    return {range.start, pages, flags, pages};
  }
  [[nodiscard]] AddressRange range() const {
    return {start, start + count.value_or(short_count) * getpagesize()};
  }

  static void fields(auto& self, auto&& field) {
    field("vaddr", self.start);
    field("compat_nr_pages", self.short_count);
    field("flags", self.flags);
    field("nr_pages", self.count);
  }
};

struct PageMap {
  ImageMessages head;  // the file without its entries
  std::string pages_file;
  std::vector<PageMapEntry> entries;
};

Result<PageMap> read_page_map(const std::string& path) {
  ImageMessages file = TRY(read_messages(path));
  if (file.messages.empty()) {
    return unknown_form();
  }
  const auto head = TRY(codec::decode<PageMapHead>(bridle__criu_page_map_head__descriptor, file.messages[0]));
  PageMap map{.head = {file.magic, {file.messages[0]}},
              .pages_file = fmt::format("pages-{}.img", head.pages_file)};
  for (const std::string& bytes : std::span(file.messages).subspan(1)) {
    map.entries.push_back(TRY(codec::decode<PageMapEntry>(bridle__criu_page_map_entry__descriptor, bytes)));
  }
  return map;
}

Status write_page_map(const std::string& path, PageMap map) {
  for (const PageMapEntry& entry : map.entries) {
    map.head.messages.push_back(codec::encode(bridle__criu_page_map_entry__descriptor, entry));
  }
  return write_messages(path, map.head);
}

Result<std::map<pid_t, Mappings>> read_mappings(const ImageStore::Image& image) {
  std::map<pid_t, Mappings> processes;
  for (const ImageFile& file : image.manifest.files) {
    const auto words = split(file.name, "-.");
    if (const auto pid = words.size() == 3 && words[0] == "mm" ? to_number<pid_t>(words[1]) : std::nullopt) {
      const auto messages = TRY(read_messages(path_in(image.directory, file.name))).messages;
      processes[*pid] =
          TRY(messages.empty() ? unknown_form()
                               : codec::decode<Mappings>(bridle__criu_memory__descriptor, messages[0]));
    }
  }
  return processes;
}

// One that another process has at the same place may be from a fork. Only CRIU can have them share its pages
// again.
bool can_wait(const Mapping& mapping, const std::multiset<AddressRange>& everyones) {
  constexpr int64_t kAnonymousPrivate = 1 << 9;
  return mapping.range.size() >= kLeastDeferredMapping && everyones.count(mapping.range) == 1 &&
         (mapping.status & kAnonymousPrivate) != 0 && (mapping.protection & PROT_WRITE) != 0 &&
         (mapping.flags & (MAP_GROWSDOWN | MAP_LOCKED | MAP_HUGETLB | MAP_ANONYMOUS)) == MAP_ANONYMOUS &&
         !mapping.is_advised(MADV_DONTFORK) && !mapping.is_advised(MADV_WIPEONFORK);
}

Result<Fd> open_pages(const ImageStore::Image& image, const std::string& name) {
  const auto shared = image.pages.find(name);
  if (shared == image.pages.end()) {
    return open_file(path_in(image.directory, name), O_RDONLY);
  }
  Fd copy(fcntl(shared->second.get(), F_DUPFD_CLOEXEC, 0));
  return copy ? Result<Fd>(std::move(copy)) : fail_errno("cannot open {} again", name);
}

// Where the process's memory is, as it was at the last layer.
Result<Extents> locate_layers(const ImageStore::Image& image, pid_t pid, std::vector<Fd>& files) {
  Extents located;
  for (int64_t layer = 1; layer <= layers_in(image.manifest.files); ++layer) {
    const Extents beneath = std::exchange(located, {});
    const std::string path = fmt::format("{}/{}/pagemap-{}.img", image.directory, layer_name(layer), pid);
    if (!state_of(path)) {
      continue;
    }
    const PageMap map = TRY(read_page_map(path));
    const int file =
        files.emplace_back(TRY(open_pages(image, path_in(layer_name(layer), map.pages_file)))).get();
    uint64_t offset = 0;
    for (const PageMapEntry& entry : map.entries) {
      if ((entry.flags & PageMapEntry::kPresent) != 0) {
        located.add({entry.range(), file, std::exchange(offset, offset + entry.range().size())});
      } else {
        std::ranges::for_each(beneath.within(entry.range()),
                              [&](const Extent& piece) { located.add(piece); });
      }
    }
    // As it would be if a later CRIU compressed them.
    if (struct stat status{}; fstat(file, &status) != 0 || static_cast<uint64_t>(status.st_size) != offset) {
      return unknown_form();
    }
  }
  return located;
}

// Each entry is split, so that those of the located pages which it stands for have entries of their own.
Extents mark_lazy(PageMap& top, const Extents& located) {
  Extents marked;
  for (const PageMapEntry& entry : std::exchange(top.entries, {})) {
    const int64_t flags = entry.flags & ~PageMapEntry::kLazy;
    AddressRange rest = entry.range();
    const auto split_off = [&](uint64_t end, int64_t with) {
      if (end > rest.start) {
        top.entries.push_back(PageMapEntry::of({std::exchange(rest.start, end), end}, with));
      }
    };
    for (const Extent& piece :
         flags == PageMapEntry::kInParent ? located.within(rest) : std::vector<Extent>()) {
      split_off(piece.range.start, flags);
      split_off(piece.range.end, flags | PageMapEntry::kLazy);
      marked.add(piece);
    }
    split_off(rest.end, flags);
  }
  return marked;
}

std::vector<AddressRange> ranges_for_huge_pages(const PageMap& top, std::span<const Mapping> mappings) {
  const std::string policy = read_file("/sys/kernel/mm/transparent_hugepage/enabled").value_or("[never]");
  const auto is_policy = [&](std::string_view word) { return policy.find(word) != std::string::npos; };
  Extents used;
  for (const PageMapEntry& entry : top.entries) {
    used.add({entry.range()});
  }
  std::vector<AddressRange> ranges;
  for (const Mapping& mapping : mappings) {
    if (!is_policy("[always]") && !(is_policy("[madvise]") && mapping.is_advised(MADV_HUGEPAGE))) {
      continue;
    }
    for (const Extent& piece : used.within(mapping.range)) {
      if (ranges.empty() || ranges.back().end != piece.range.start ||
          piece.range.start == mapping.range.start) {
        ranges.push_back(piece.range);
      }
      ranges.back().end = piece.range.end;
    }
  }
  return ranges;
}

Result<DeferredMemory> defer_mappings(const ImageStore::Image& image, pid_t pid,
                                      std::span<const Mapping> mappings, std::vector<Fd>& files) {
  const Extents located = mappings.empty() ? Extents() : TRY(locate_layers(image, pid, files));
  Extents chosen;
  for (const Mapping& mapping : mappings) {
    std::ranges::for_each(located.within(mapping.range), [&](const Extent& piece) { chosen.add(piece); });
  }
  const std::string path = fmt::format("{}/pagemap-{}.img", image.directory, pid);
  PageMap top = TRY(read_page_map(path));
  DeferredMemory memory{mark_lazy(top, chosen), ranges_for_huge_pages(top, mappings)};
  TRY(write_page_map(path, std::move(top)));
  return memory;
}

}  // namespace

Bytes Deferral::size() const {
  Bytes size;
  for (const auto& [pid, memory] : processes) {
    size.count += static_cast<int64_t>(memory.extents.bytes());
  }
  return size;
}

Result<Deferral> defer_pages(const ImageStore::Image& image) {
  auto processes = TRY(read_mappings(image));
  std::multiset<AddressRange> everyones;
  for (const auto& [pid, mappings] : processes) {
    std::ranges::transform(mappings.all, std::inserter(everyones, everyones.end()), &Mapping::range);
  }
  Deferral deferral;
  for (auto& [pid, mappings] : processes) {
    std::erase_if(mappings.all, [&](const Mapping& mapping) { return !can_wait(mapping, everyones); });
    deferral.processes[pid] = TRY(defer_mappings(image, pid, mappings.all, deferral.files));
  }
  return deferral;
}

}  // namespace bridle::checkpoint
