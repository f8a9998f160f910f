#include "topology_text.hpp"

#include <algorithm>
#include <map>
#include <regex>

#include "base/text.hpp"
#include "schema.hpp"

namespace mrcudapy::testing {

using namespace detail;

namespace {

using Words = std::vector<std::string>;

/// Far more than 72 GPUs need. std::regex would overflow the stack on any length.
constexpr std::size_t max_line = 4096;

/// A terminal may have eaten a tab, so the known words are told apart where they touch.
Words words_of(std::string_view line) {
    static const std::regex colour(R"((\x1B|\^\[|\\x1b|\\033|\xEF\xBF\xBD)?\[[0-9;]*m)");
    static const std::regex word(
        R"(GPU\d+|NIC\d+|mlx\d_(bond_)?\d+|NV\d+|PIX|PXB|PHB|NODE|SYS|SOC|X|[\w/][\w/,.-]*)");
    const std::string plain = std::regex_replace(std::string(line.substr(0, max_line)), colour, "");
    return {std::sregex_token_iterator(plain.begin(), plain.end(), word), {}};
}

std::optional<std::uint64_t> gpu_number(const std::string& word) {
    return word.starts_with("GPU") ? parse_unsigned(word.substr(3)) : std::nullopt;
}

bool is_cell(const std::string& word) { return word == "SOC" || is_link_label(word); }

std::optional<int> first_number(const std::string& list) {
    const auto number = parse_unsigned(list.substr(0, list.find_first_of(",-")));
    return number && *number < 65536 ? std::optional(static_cast<int>(*number)) : std::nullopt;
}

class TableReader {
public:
    void read(std::string_view text) {
        Words words = words_of(text);
        const auto first = std::ranges::find_if(
            words, [](const std::string& word) { return gpu_number(word).has_value(); });
        if (first == words.end()) return read_legend(words);
        words.erase(words.begin(), first);
        // `topo -p2p` prints a matrix with the same labels, and cells such as OK.
        const auto cell = std::find_if(words.begin() + 1, words.end(),
                                       [](const std::string& word) { return word != "X"; });
        const bool is_row = words.size() > 1 && is_cell(words[1]);
        const bool of_p2p =
            cell != words.end() &&
            std::ranges::count(std::array{"OK", "CNS", "GNS", "TNS", "NS", "DR", "U"}, *cell) != 0;
        saw_p2p_ |= of_p2p;
        if (is_row && !of_p2p) read_row(words);
        if (!is_row && rows_.empty() && words[0] == "GPU0" && words.size() > 1 &&
            (words[1] == "GPU1" || std::ranges::count(words, "CPU") != 0))
            read_header(words);
    }

    TopologyTable finish() {
        if (gpus_ == 0) {
            throw std::invalid_argument(
                "it is not a machine file, a snapshot, or the output of `nvidia-smi topo -m`, "
                "which has a line of headings that starts with GPU0");
        }
        if (rows_.empty() && saw_p2p_)
            throw std::invalid_argument(
                "it is the output of `nvidia-smi topo -p2p`. Give that of `nvidia-smi topo -m`");
        require_all_rows();
        for (const auto& [number, row] : rows_) table_.gpus.push_back(row);
        for (std::size_t a = 0; a < gpus_; ++a) {
            for (std::size_t b = 0; b <= a; ++b) {
                const std::string& there = table_.gpus[a].links[b];
                if (there != table_.gpus[b].links[a] || (there == "X") != (a == b))
                    throw std::invalid_argument(
                        cat("row GPU", a, " has ", there, " under GPU", b, ", where ",
                            a == b         ? "X"
                            : there == "X" ? "a link"
                                           : cat("row GPU", b, "'s ", table_.gpus[b].links[a]),
                            " belongs"));
            }
        }
        return table_;
    }

private:
    void read_header(const Words& words) {
        const auto end = std::ranges::find(words, "CPU");
        const auto adapters = std::find_if(
            words.begin(), end, [](const std::string& word) { return !gpu_number(word); });
        gpus_ = adapters - words.begin();
        table_.adapters.assign(adapters, end);
        affinities_ = std::ranges::count(words, "Affinity") + std::ranges::count(words, "ID");
    }

    void read_row(const Words& words) {
        const std::uint64_t number = *gpu_number(words[0]);
        if (number >= gpus_)
            throw std::invalid_argument(cat("row ", words[0],
                                            " has no column. The line of headings, which starts "
                                            "with GPU0, is missing or cut short"));
        const auto end = std::find_if_not(words.begin() + 1, words.end(), is_cell);
        TopologyTable::Row row{{words.begin() + 1, end}};
        std::ranges::replace(row.links, std::string("SOC"), std::string("SYS"));
        if (const std::size_t wanted = gpus_ + table_.adapters.size(); row.links.size() != wanted) {
            throw std::invalid_argument(
                cat("row ", words[0], " has ", counted(row.links.size(), "link"),
                    end == words.end() ? "" : " before " + in_quotes(*end),
                    ", but the headings name ", wanted, ". Was it cut short, or wrapped?"));
        }
        read_affinities(row, {end, words.end()});
        if (row.cpus && !is_cpu_list(*row.cpus))
            throw std::invalid_argument(cat("row ", words[0], " has the CPUs ",
                                            in_quotes(*row.cpus), ". Was it cut short?"));
        if (rows_.try_emplace(number, row).first->second != row)
            throw std::invalid_argument(
                cat("there are two rows ", words[0], ". Give one machine's output at a time"));
    }

    void read_affinities(TopologyTable::Row& row, const Words& cells) const {
        // Where cells are blank, a lone number could belong to any column.
        const bool whole = cells.size() >= affinities_;
        if (cells.empty() || affinities_ == 0 ||
            (!whole && cells[0].find_first_of(",-") == std::string::npos))
            return;
        if (first_number(cells[0])) row.cpus = cells[0];
        if (cells.size() > 1 && affinities_ > 1) row.numa_node = first_number(cells[1]);
        if (cells.size() > 2 && affinities_ > 2) row.memory_node = first_number(cells[2]);
    }

    /// "NIC0: mlx5_0"
    void read_legend(const Words& words) {
        if (words.size() == 2 && words[0].starts_with("NIC") && !is_cell(words[1]))
            std::ranges::replace(table_.adapters, words[0], words[1]);
    }

    void require_all_rows() const {
        Words missing;
        for (std::size_t first = 0; first < gpus_; ++first) {
            std::size_t end = first;
            while (end < gpus_ && !rows_.contains(end)) ++end;
            if (end > first)
                missing.push_back(
                    cat("GPU", first, end > first + 1 ? cat(" to GPU", end - 1) : ""));
            first = end;
        }
        const bool one = rows_.size() + 1 == gpus_;
        if (!missing.empty())
            throw std::invalid_argument(cat("the matrix is cut short: ", one ? "row " : "rows ",
                                            join(missing), one ? " is" : " are", " missing"));
    }

    bool saw_p2p_ = false;
    std::size_t gpus_ = 0;
    /// How many columns follow the links.
    std::size_t affinities_ = 0;
    std::map<std::uint64_t, TopologyTable::Row> rows_;
    TopologyTable table_;
};

}  // namespace

TopologyTable read_topology(std::string_view text) {
    TableReader reader;
    std::string lines(text);
    std::ranges::replace(lines, '\r', '\n');
    for (const std::string_view line : split(lines, '\n')) reader.read(line);
    return reader.finish();
}

}  // namespace mrcudapy::testing
