#pragma once

#include "pool/pool_job.hpp"

namespace mrcudapy::detail {

/// Notes, for a scope, that one job cannot end before another. Throws std::logic_error if that
/// closes a circle, in which none ever would. `waiter` is null for a thread outside any pool.
class JobWait {
public:
    JobWait(const PoolJob* waiter, const PoolJob& awaited);
    ~JobWait();
    JobWait(const JobWait&) = delete;
    JobWait& operator=(const JobWait&) = delete;

private:
    static bool leads_to(const PoolJob* from, const PoolJob* to);

    const PoolJob* waiter_;
    const PoolJob* awaited_;
};

}  // namespace mrcudapy::detail
