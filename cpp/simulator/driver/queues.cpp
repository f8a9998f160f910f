#include "queues.hpp"

#include <algorithm>
#include <random>

namespace simulator {

namespace {

/// Null without a seed.
std::mt19937* chance() {
    static std::mt19937* const generator =
        machine().spec.contains("seed") ? new std::mt19937(machine().spec["seed"].get<unsigned>())
                                        : nullptr;
    return generator;
}

bool can_run(const Queue& queue) {
    return !queue.waiting.empty() &&
           std::ranges::all_of(queue.waiting.front().after, &Point::reached);
}

void run_next(Queue& queue) {
    const Step step = std::move(queue.waiting.front());
    queue.waiting.pop_front();
    ++queue.done;
    if (step.run && queue.gpu->sticky_error == 0) step.run();
}

void run_any() {
    std::vector<Queue*> able;
    for (const auto& queue : queues()) {
        if (can_run(*queue)) able.push_back(queue.get());
    }
    if (!able.empty()) run_next(*able[(*chance())() % able.size()]);
}

void pass_events() {
    for (bool moved = true; std::exchange(moved, false);) {
        for (const auto& queue : queues()) {
            for (; can_run(*queue) && !queue->waiting.front().is_work; moved = true)
                run_next(*queue);
        }
    }
}

}  // namespace

bool Point::reached() const { return !queue || queue->done >= count; }

std::list<std::shared_ptr<Queue>>& queues() {
    static auto& all = *new std::list<std::shared_ptr<Queue>>;
    return all;
}

std::shared_ptr<Queue> new_queue(Gpu& gpu, Queue::Kind kind) {
    static std::uint64_t last_id = 0;
    queues().remove_if(
        [](const auto& queue) { return queue.use_count() == 1 && queue->waiting.empty(); });
    auto queue = queues().emplace_back(std::make_shared<Queue>());
    queue->gpu = &gpu;
    queue->kind = kind;
    queue->id = ++last_id;
    return queue;
}

void push(Queue& queue, Step step) {
    for (const auto& other : queues()) {
        const bool legacy_and_blocking = queue.kind != other->kind &&
                                         queue.kind != Queue::non_blocking &&
                                         other->kind != Queue::non_blocking;
        if (other->gpu == queue.gpu && legacy_and_blocking && !other->waiting.empty())
            step.after.push_back(other->end());
    }
    queue.waiting.push_back(std::move(step));
    let_time_pass();
}

void complete(const Point& point) {
    while (!point.reached()) {
        if (chance() != nullptr) {
            run_any();
            continue;
        }
        const std::vector<Point>& after = point.queue->waiting.front().after;
        const auto missing = std::ranges::find_if_not(after, &Point::reached);
        missing == after.end() ? run_next(*point.queue) : complete(Point(*missing));
    }
    pass_events();
}

void drain(const Gpu& gpu) {
    for (const auto& queue : queues()) {
        if (queue->gpu == &gpu) complete(queue->end());
    }
}

void let_time_pass() {
    // Slower than work arrives, so that a backlog builds; but a long one is worked off.
    if (chance() != nullptr) {
        const bool behind = std::ranges::any_of(
            queues(), [](const auto& queue) { return queue->waiting.size() > 100; });
        for (int turn = 0; turn < (behind ? 8 : 1); ++turn) {
            if (behind || (*chance())() % 8 == 0) run_any();
        }
    }
    pass_events();
}

}  // namespace simulator
