#include <algorithm>
#include <array>
#include <cctype>
#include <cstdio>
#include <map>
#include <random>

#include "base/identifiers.hpp"
#include "base/text.hpp"
#include "machine/machine_fields.hpp"

namespace mrcudapy {

using namespace detail;

namespace {

/// 32 bits: enough to tell things apart, too few to give a UUID back.
std::string digest(std::string_view text) {
    std::array<std::uint32_t, 1> word{};
    std::seed_seq(text.begin(), text.end()).generate(word.begin(), word.end());
    std::array<char, 9> hex{};
    std::snprintf(hex.data(), hex.size(), "%08x", word[0]);
    return hex.data();
}

bool word_character(char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '-' || c == '_';
}

/// Whether a field holds one of a few fixed words, which rules read. A host may be named like one.
bool is_word(std::string_view key) {
    constexpr auto keys = std::to_array<std::string_view>(
        {"check", "fabric_state", "free_memory_source", "iommu", "link_layer", "recovery_action",
         "slowdown", "state", "test", "throttling", "virtualization"});
    return std::ranges::count(keys, key) != 0;
}

class Anonymizer {
public:
    explicit Anonymizer(const Machine& machine) : host_(split(machine.name, '.').front()) {
        // Salted with the UUIDs, so that guessing the host name does not confirm it.
        std::string secret = machine.name;
        for (const Gpu& gpu : machine.gpus) {
            uuids_.push_back(uuid_digits(gpu.uuid));
            secret += gpu.uuid;
        }
        alias_ = "host-" + digest(secret);
    }

    const std::string& alias() const { return alias_; }

    /// Visits every string in a record, so that a field added later is covered too.
    template <class T>
    void clean(T& value) {
        if constexpr (std::same_as<T, std::string>) {
            value = clean_text(value);
        } else if constexpr (std::same_as<T, GpuProcess>) {
            value.pid = pids_.try_emplace(value.pid, pids_.size() + 1).first->second;
            if (value.name) value.name = cat("process-", value.pid);
        } else if constexpr (std::same_as<T, Xid>) {
            value.message.reset();  // It names a process, in no fixed form.
        } else if constexpr (Record<T>) {
            if constexpr (std::same_as<T, GpuHealth>) {
                // Unsalted, so that the nodes of one cluster still match.
                if (value.fabric_cluster)
                    value.fabric_cluster = "cluster-" + digest(*value.fabric_cluster);
            }
            for_each_field<T>([&](const auto& each) {
                // Product names and versions are no secret, even on a host named after them.
                const std::string_view key = each.name;
                if (key != "name" && !key.ends_with("version") && key != "pci_bus_id" &&
                    !is_word(key))
                    clean(value.*each.member);
            });
        } else if constexpr (requires { value.has_value(); }) {
            if (value) clean(*value);
        } else if constexpr (requires { value.data(); }) {
            for (auto& item : value) clean(item);
        }
    }

private:
    /// A prefix of a UUID becomes the same length of prefix of its replacement.
    std::optional<std::string> clean_uuid(std::string_view word) const {
        const std::size_t marker = uuid_marker_size(word);
        const std::string_view body = word.substr(marker);
        const std::string_view hex =
            body.substr(0, body.find_first_not_of("0123456789abcdefABCDEF-"));
        const std::string digits = uuid_digits(hex.substr(0, 36));
        const auto owner = std::ranges::find_if(
            uuids_, [&](const std::string& uuid) { return uuid.starts_with(digits); });
        if (digits.empty() || (marker == 0 && (digits.size() < 8 || owner == uuids_.end()))) {
            if (marker == 0) return std::nullopt;
            return cat(word.substr(0, marker), clean_uuid(body).value_or(std::string(body)));
        }
        const std::string fake = digest(owner != uuids_.end() ? *owner : digits);
        std::string out(word);
        std::size_t used = 0;
        for (std::size_t i = marker; i < marker + hex.size(); ++i) {
            if (out[i] != '-') out[i] = used < fake.size() ? fake[used++] : '0';
        }
        return out;
    }

    std::string clean_text(std::string_view text) const {
        std::string out;
        while (!text.empty()) {
            const bool user = out.ends_with("/home/") || out.ends_with("/users/");
            const auto* end = std::ranges::find_if(
                text, [&](char c) { return user ? c == '/' : !word_character(c); });
            const std::string_view word =
                text.substr(0, std::max<std::size_t>(end - text.begin(), 1));
            text.remove_prefix(word.size());
            if (user) {
                out += "user";
            } else {
                out += word == host_ && word.size() > 3
                           ? alias_
                           : clean_uuid(word).value_or(std::string(word));
            }
        }
        return out;
    }

    std::string host_;
    std::string alias_;
    std::vector<std::string> uuids_;
    std::map<std::uint32_t, std::uint32_t> pids_;
};

}  // namespace

Machine Machine::anonymized() const {
    Anonymizer anonymizer(*this);
    Machine copy = *this;
    anonymizer.clean(copy);
    copy.name = anonymizer.alias();
    copy.live = false;
    copy.source.reset();
    for (Gpu& gpu : copy.gpus) gpu.live = false;
    return copy;
}

}  // namespace mrcudapy
