// The runtime's names for its errors.

#include "runtime.hpp"

const char* cudaGetErrorName(cudaError_t error) {
#define NAME(code)  \
    {               \
        code, #code \
    }
    static const auto& names = *new std::map<cudaError_t, const char*>{
        NAME(cudaSuccess),
        NAME(cudaErrorInvalidValue),
        NAME(cudaErrorMemoryAllocation),
        NAME(cudaErrorInitializationError),
        NAME(cudaErrorInvalidConfiguration),
        NAME(cudaErrorStubLibrary),
        NAME(cudaErrorInsufficientDriver),
        NAME(cudaErrorDevicesUnavailable),
        NAME(cudaErrorNoDevice),
        NAME(cudaErrorInvalidDevice),
        NAME(cudaErrorPeerAccessUnsupported),
        NAME(cudaErrorIllegalAddress),
        NAME(cudaErrorPeerAccessAlreadyEnabled),
        NAME(cudaErrorPeerAccessNotEnabled),
        NAME(cudaErrorContextIsDestroyed),
        NAME(cudaErrorTooManyPeers),
        NAME(cudaErrorLaunchFailure),
        NAME(cudaErrorNotSupported),
        NAME(cudaErrorMpsConnectionFailed),
        NAME(cudaErrorSystemNotReady),
        NAME(cudaErrorSystemDriverMismatch),
        NAME(cudaErrorCompatNotSupportedOnDevice),
        NAME(cudaErrorStreamCaptureUnsupported),
        NAME(cudaErrorStreamCaptureInvalidated),
        NAME(cudaErrorStreamCaptureImplicit),
        NAME(cudaErrorUnknown),
    };
#undef NAME
    const auto found = names.find(error);
    return found == names.end() ? "unrecognized error code" : found->second;
}

const char* cudaGetErrorString(cudaError_t /*error*/) { return "simulated error"; }
