#include "survey/quarantine_log.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <ranges>

#include "base/identifiers.hpp"
#include "base/text.hpp"
#include "mrcudapy/errors.hpp"
#include "os/files.hpp"
#include "os/lock_folder.hpp"
#include "os/process.hpp"
#include "snapshot/json_reader.hpp"
#include "snapshot/json_writer.hpp"

namespace mrcudapy::detail {

namespace fs = std::filesystem;

namespace {

constexpr std::string_view record_format = "mrcudapy-quarantine";
constexpr Version record_version{1, 0};
constexpr std::size_t max_entries = 32;
constexpr std::size_t max_record_bytes = 1U << 16U;

struct RecordHeader {
    std::string format;
    Version version;
    /// "quarantined" or "cleared", so that a lost key cannot turn one into the other.
    std::string event;
};

const Type& describe(Of<RecordHeader>) {
    using T = RecordHeader;
    static constexpr Field fields[] = {
        field<&T::format>("format", Privacy::kept),
        field<&T::version>("version", Privacy::kept),
        field<&T::event>("event", Privacy::kept),
    };
    return record<fields>;
}

std::string_view kind_of(const QuarantineEvent& event) {
    return event.reason ? "quarantined" : "cleared";
}

}  // namespace

const Type& describe(Of<QuarantineEvent>) {
    using T = QuarantineEvent;
    static constexpr Field fields[] = {
        field<&T::reason>("reason", Privacy::dropped),
        field<&T::time>("time", Privacy::kept),
        field<&T::by>("by", Privacy::dropped),
        field<&T::last_xid_us>("last_xid_us", Privacy::kept),
        field<&T::boot_id>("boot_id", Privacy::dropped),
    };
    return record<fields>;
}

namespace {

/// Empty if a writer has removed it meanwhile.
std::optional<QuarantineEvent> read_event(const fs::path& path) {
    struct stat file{};
    try {
        if (stat(path.c_str(), &file) == 0 && !S_ISREG(file.st_mode))
            throw SnapshotError("it is not a plain file");
        const std::string text = read_file(path, max_record_bytes);
        const auto header = from_line<RecordHeader>(text);
        if (header.format != record_format) throw SnapshotError("it is no quarantine record");
        if (header.version.major != record_version.major)
            throw SnapshotError("its format is newer than this mrcudapy reads");
        auto event = from_line<QuarantineEvent>(text);
        if (header.event != kind_of(event)) throw SnapshotError("its event is not understood");
        return event;
    } catch (const std::exception& error) {
        if (lstat(path.c_str(), &file) != 0 && errno == ENOENT) return std::nullopt;
        return QuarantineEvent{
            .reason = valid_utf8(cat("its record ", path.native(), " is damaged: ", error.what())),
            .time = static_cast<double>(file.st_mtime),
            .by = user_name(file.st_uid)};
    }
}

std::vector<fs::path> state_paths() {
    if (const auto named = environment_variable("MRCUDAPY_STATE_DIR").value_or(""); !named.empty())
        return {named};
    std::vector<fs::path> paths{"/var/lib/mrcudapy", user_folder("XDG_STATE_HOME", ".local/state")};
    std::erase(paths, fs::path());
    return paths;
}

void require_absolute(const fs::path& folder) {
    if (folder.is_absolute()) return;
    throw std::invalid_argument(cat("MRCUDAPY_STATE_DIR must be an absolute path, not ",
                                    in_quotes(folder.native()),
                                    ": jobs that start in other folders would not see it"));
}

}  // namespace

std::optional<std::string> this_boot() {
    return read_system_file("/proc/sys/kernel/random/boot_id");
}

QuarantineLog::QuarantineLog(fs::path folder, std::string uuid,
                             const std::vector<std::string>& names)
    : folder_(std::move(folder)), uuid_(std::move(uuid)) {
    for (const std::string& name : names) {
        if (!name.starts_with(uuid_) || !name.ends_with(".json")) continue;
        const auto parts = split(name, '.');
        const std::uint64_t number = parse_unsigned(parts[1]).value_or(0);
        if (auto event = read_event(folder_ / name))
            files_.push_back({std::min(number, UINT64_MAX / 2), name, std::move(*event)});
    }
    std::ranges::sort(files_, {}, [](const File& file) {
        return std::tuple(file.number, file.event.reason.has_value(), file.event.time);
    });
}

std::vector<Quarantine> QuarantineLog::entries() const {
    std::vector<Quarantine> all;
    for (const auto& [number, name, event] : files_) {
        if (event.reason) {
            all.push_back({*event.reason, event.time, event.by});
            continue;
        }
        for (Quarantine& open : all) {
            if (!open.cleared_at)
                std::tie(open.cleared_at, open.cleared_by) = std::tie(event.time, event.by);
        }
    }
    return all;
}

bool QuarantineLog::is_active() const { return !files_.empty() && files_.back().event.reason; }

std::optional<std::uint64_t> QuarantineLog::last_cleared_xid() const {
    std::optional<std::uint64_t> last;
    for (const File& file : files_) {
        if (file.event.last_xid_us > last && file.event.boot_id == this_boot())
            last = file.event.last_xid_us;
    }
    return last;
}

void QuarantineLog::append(const QuarantineEvent& event) {
    require_absolute(folder_);
    // Whatever the umask, other users must be able to read what binds them.
    if (fs::create_directories(folder_)) chmod(folder_.c_str(), 0755);
    const std::uint64_t number = files_.empty() ? 1 : files_.back().number + 1;
    const std::string name = cat(uuid_, ".", number, ".", random_bits(32), ".json");
    const RecordHeader header{std::string(record_format), record_version,
                              std::string(kind_of(event))};
    write_file(folder_ / name, to_document({value_of(header), value_of(event)}), 0644);
    files_.push_back({number, name, event});
    remove_old();
}

void QuarantineLog::remove_old() {
    std::size_t later_entries = 0;
    bool cleared_later = false;
    for (auto file = files_.rbegin(); file != files_.rend(); ++file) {
        const auto before = std::next(file);
        const bool ends_an_entry = before != files_.rend() && before->event.reason;
        const bool kept = file->event.reason ? later_entries++ < max_entries
                                             : !std::exchange(cleared_later, true) ||
                                                   (ends_an_entry && later_entries < max_entries);
        std::error_code ignored;
        if (!kept) fs::remove(folder_ / file->name, ignored);
    }
}

StateFolders::StateFolders() {
    for (const fs::path& path : state_paths()) {
        std::vector<std::string>& names =
            folders_.emplace_back(path, std::vector<std::string>()).second;
        std::error_code error;
        for (fs::directory_iterator each(path, error); !error && each != fs::end(each);
             each.increment(error))
            names.push_back(each->path().filename());
        // A process that changed its user may still name another's folder, which does not bind it.
        const bool out_of_reach = error == std::errc::permission_denied && !path_exists(path);
        const bool absent = error == std::errc::no_such_file_or_directory ||
                            error == std::errc::not_a_directory || out_of_reach;
        if (path.is_relative()) {
            problem_ = "MRCUDAPY_STATE_DIR is not an absolute path";
        } else if (error && !absent) {
            problem_ = valid_utf8(cat(path.native(), " cannot be read: ", error.message()));
        }
    }
}

std::vector<QuarantineLog> StateFolders::logs_of(const Gpu& gpu) const {
    const std::string card = uuid_digits(gpu.parent_uuid.value_or(gpu.uuid));
    std::vector<QuarantineLog> logs;
    if (card.empty()) return logs;
    for (const auto& [path, names] : folders_) logs.emplace_back(path, card, names);
    return logs;
}

void StateFolders::fill(Gpu& gpu) const {
    std::vector<Quarantine> all;
    gpu.quarantine.reset();
    for (const QuarantineLog& log : logs_of(gpu)) {
        std::ranges::move(log.entries(), std::back_inserter(all));
        if (!gpu.quarantine && log.is_active()) gpu.quarantine = all.back();
    }
    std::ranges::stable_sort(all, {}, &Quarantine::since);
    gpu.quarantine_history = problem_ && all.empty() ? std::nullopt : std::optional(std::move(all));
    if (!gpu.health) return;
    std::erase_if(gpu.health->unread, [](const auto& each) { return each.check == "quarantine"; });
    if (problem_) gpu.health->unread.push_back({"quarantine", *problem_});
}

}  // namespace mrcudapy::detail
