#include "checkpoint/precopy.h"

#include <algorithm>
#include <filesystem>

#include "checkpoint/criu/freeze_guard.h"
#include "checkpoint/criu/sleeping_calls.h"
#include "checkpoint/formats/cpu_features.h"
#include "checkpoint/images/file_state.h"
#include "checkpoint/images/image_files.h"
#include "checkpoint/images/layers.h"
#include "common/util/cgroup_files.h"
#include "common/util/files.h"

namespace bridle::checkpoint {
namespace {

// A smaller job is dumped in less time than a round would save.
constexpr Bytes kLeastTracked = mebibytes(32);
constexpr Bytes kSmallRound = mebibytes(16);
constexpr int64_t kMostRounds = 6;
// A restore opens every layer of every process.
constexpr int64_t kMostInheritedLayers = 16;

Bytes size_of(std::span<const ImageFile> files) {
  return Manifest{.files = {files.begin(), files.end()}}.size();
}

// Once most of its layers' pages are out of date, a whole image is the smaller one.
std::vector<ImageFile> inherit(const Order& order, const ImageStore& image_store, const std::string& images,
                               Bytes memory) {
  const auto previous = order.is_tracked ? image_store.read_manifest(order.generation) : fail("none");
  if (!previous || layers_in(previous->files) >= kMostInheritedLayers || previous->size() > memory + memory) {
    return {};
  }
  return image_store.inherit_layers(*previous, images).value_or(std::vector<ImageFile>());
}

// CRIU leaves a job frozen if it found it so. It has let go by the time that it writes pages.
Status pre_dump(const Order& order, Criu& criu, CriuCall call, int64_t layer) {
  call.kind = CriuCall::Kind::kPreDump;
  call.images = path_in(call.images, layer_name(layer));
  call.parent_images = layer > 1 ? std::optional("../" + layer_name(layer - 1)) : std::nullopt;
  call.tracks_memory = true;
  TRY(make_directory(call.images));
  std::optional<FreezeGuard> frozen(std::in_place, order.cgroup);
  make_sleeps_restartable(order.cgroup);
  call.meanwhile = [&, show_progress = call.meanwhile] {
    if (state_of(path_in(call.images, "pages-1.img"))) {
      frozen.reset();
    }
    show_progress();
  };
  return criu.call(call);
}

}  // namespace

Result<Precopy> copy_ahead(const Order& order, const ImageStore& image_store, Criu& criu,
                           const CriuCall& dump, Bytes memory) {
  Precopy done{.is_tracked = memory >= kLeastTracked && has_soft_dirty()};
  if (!done.is_tracked) {
    return done;
  }
  done.files = inherit(order, image_store, dump.images, memory);
  done.layers = layers_in(done.files);
  done.inherited = size_of(done.files);
  // A job that goes on is let go before its image is copied and synced, so one round gains nearly all.
  const int64_t most = !order.is_live || !image_store.check_room(memory + memory) ? 0
                       : order.vacate                                             ? kMostRounds
                                                                                  : 1;
  for (Bytes last = Bytes::max(); done.rounds < most;) {
    TRY(pre_dump(order, criu, dump, ++done.layers));
    ++done.rounds;
    const auto layer = TRY(image_store.stage_layer(dump.images, done.layers));
    done.files.insert(done.files.end(), layer.begin(), layer.end());
    // A job that changes its memory as fast as that can be copied gains nothing from more.
    const Bytes size = size_of(layer);
    if (size <= kSmallRound || size.count > std::exchange(last, size).count / 2 ||
        !image_store.check_room(size + size)) {
      break;
    }
  }
  return done;
}

UsageMeter::UsageMeter(std::string cgroup)
    : cgroup_(std::move(cgroup)),
      first_reading_(read_file(cgroup_ + "/cpu.stat").value_or("")),
      running_since_(cgroup_reports(cgroup_, "frozen") ? std::nullopt : std::optional(instant_now())) {}

Usage UsageMeter::added_to(Usage usage) const {
  const std::string reading = read_file(cgroup_ + "/cpu.stat").value_or("");
  for (const auto& [time, key] : {std::pair{&usage.cpu, "usage_usec"}, std::pair{&usage.user, "user_usec"},
                                  std::pair{&usage.system, "system_usec"}}) {
    const auto first = keyed_number(first_reading_, key);
    if (const auto last = keyed_number(reading, key); *time && first && last) {
      **time += Duration(*last - *first);
    }
  }
  if (usage.wall && running_since_) {
    *usage.wall += instant_now() - *running_since_;
  }
  return usage;
}

}  // namespace bridle::checkpoint
