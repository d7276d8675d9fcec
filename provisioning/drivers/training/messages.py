"""What an error message of a job means. The advice that such messages end with is never matched."""

import re

from provisioning.model.training import Symptom

_EXCEPTION = re.compile(
    r"(?:\[?\d{4}-\d\d-\d\d[T ][\d:.,]{8,18}Z?\]? )?\s*"
    r"(?:what\(\): |(?:[\w.]{1,120}\.)?(?P<name>[A-Z]\w{0,60}(?:Error|Exception|Interrupt)|Exception(?=:))(?::|$))"
)
_OF_A_LAUNCHER = re.compile(
    r"ChildFailedError|SignalException|ProcessExitedException|ProcessRaisedException"
    r"|KeyboardInterrupt|DataLoader worker .{0,60} Terminated"
)
# The first that fits decides.
_ANYWHERE = (
    (Symptom.ECC, r"uncorrectable ECC error|cudaErrorECCUncorrectable|CUDA_ERROR_ECC_UNCORRECTABLE"),
    (Symptom.ASSERTION, r"block: \[[\d,]+\], thread: \[[\d,]+\] Assertion|CUDA error: device-side assert triggered"),
    (Symptom.GPU_OOM, r"(?:CUDA|HIP) out of memory\. Tried to allocate"),
    (
        Symptom.MISMATCH,
        r"Detected mismatch between collectives|Forward order differs across ranks|op\.preamble\.length <= op\.nbytes"
        r"|DDP expects same model .{0,100}inconsistent [1-9]|appears not to match (?:sizes|strides) of the same param",
    ),
    (Symptom.PYTHON_ERROR, r"CUDA error: (?:no kernel image is available|invalid configuration argument)"),
    (Symptom.NAN, r"rerun_state_machine:Unexpected result (?:nan|-?inf) "),
    (
        Symptom.TRANSPORT,
        r"Got (?:completion|CQE) .{0,100}(?:status[= ]|error )"
        # NCCL also warns of events that break nothing.
        r"|Got async (?:fatal )?(?:event|error)(?!.{0,20}(?:client rereg|port active|communication estab|SM change))",
    ),
    (
        Symptom.GPU_ERROR,
        r"CUDA error: (?!driver shutting down)\S|[Cc]uda failure (?:\d+ )?'|(?<!Search for `)cudaError[A-Z]"
        r"|CUBLAS_STATUS_(?:EXEC|INTERNAL)|CUDNN_STATUS_EXEC|unhandled cuda error",
    ),
    (Symptom.DESYNC, r"\[[\d, ]+\] finished collective #\d+, but didn't join| - \[\d+\] Timeout at collective"),
    (
        Symptom.WAITED,
        r"Watchdog caught collective operation timeout|Timed out waiting \d+ms|Received a dump signal"
        r"|[Tt]imeout\) detected by watchdog|Timeout at NCCL work|watchdog got stuck|Application timeout caused pair"
        r"|Observed flight recorder dump signal|due to ProcessGroupNCCL watchdog hang"
        r"|(?:failed to pass|successfully reached) monitoredBarrier"
        # A count of 0 is what the exchange leaves when it has not finished.
        r"|DDP expects same model .{0,100}inconsistent 0 ",
    ),
    (
        Symptom.PEER_GONE,
        r"Connection (?:closed|reset) by (?:remote )?peer|remote process exited|ncclRemoteError"
        r"|NCCL communicator was aborted",
    ),
    # A crash handler's or the shell's words. Only the launcher tells whose end came first.
    (
        Symptom.EXITED,
        r"\] Caught signal \d+ \(|\*\*\* Process received signal|Fatal Python error: (?:Segm|Abort|Bus|Illegal)"
        r"|: line \d+: +\d+ (?:Killed|Segmentation fault|Bus error|Aborted) .{0,200}(?:python|torchrun|deepspeed)",
    ),
)
_IN_AN_EXCEPTION = (
    (Symptom.WAITED, r"(?i)socket timeout|wait timeout after|timed out (?:after|initializing)|Rendezvous\w*Timeout"),
    (
        Symptom.PEER_GONE,
        r"Dist(?:Network|Store)Error|BrokenPipeError|ConnectionResetError|Rendezvous\w*Error|Broken pipe"
        r"|[Ff]ailed to recv|store->get|Socket (?:closed|unexpectedly closed)|/gloo/",
    ),
    (Symptom.NCCL_ERROR, r"NCCL [Ee]rror|DistBackendError|nccl(?:System|Internal)Error"),
    (
        Symptom.GPU_ERROR,
        r"HIP error: |cuda runtime error \(|CUDA (?:driver|unknown) error|Triton Error \[CUDA\]|CUDNN_STATUS_INTERNAL"
        r"|No CUDA GPUs are available|CUDA driver initialization failed|Unexpected error from cudaGetDeviceCount",
    ),
    (Symptom.KILLED, r"DataLoader worker .{0,60}(?:is killed by signal: Killed|exited unexpectedly)"),
    (Symptom.STORAGE, r"Input/output error|Stale file handle|Transport endpoint|No space left|Disk quota exceeded"),
    (Symptom.NAN, r"(?i)\bnan\b|non-?finite|found inf\b"),
    (Symptom.HOST_OOM, r"^\s*MemoryError|DefaultCPUAllocator: can't allocate|Cannot allocate memory"),
)
_PATTERNS, _OF_EXCEPTIONS = (
    [(symptom, re.compile(pattern).search) for symptom, pattern in table] for table in (_ANYWHERE, _IN_AN_EXCEPTION)
)
_FINGERPRINT = re.compile(
    r"Rank (\d{1,7}) is running (?:inconsistent )?collective: CollectiveFingerPrint\((?:SequenceNumber=(\d+),? ?)?"
    r"OpType=(\w+)(?:, TensorShape=(\[[\d, ]*\]))?(?:, TensorDtypes=([\w ]+))?"
)
_WORK = re.compile(r"WorkNCCL\(SeqNum=(\d+), OpType=(\w+)(?:, NumelIn=(\d+))?")
_UNEVEN = re.compile(r"ALLTOALL|SEND|RECV|COALESCED")


def symptom_of(text: str) -> Symptom | None:
    if (known := next((symptom for symptom, search in _PATTERNS if search(text)), None)) is not None:
        return known
    if not (exception := _EXCEPTION.match(text)) or _OF_A_LAUNCHER.search(text):
        return None
    known = next((symptom for symptom, search in _OF_EXCEPTIONS if search(text)), None)
    return known or (Symptom.PYTHON_ERROR if exception["name"] else None)


def fingerprints_in(text: str) -> list[tuple[int, tuple[str, ...]]]:
    """From `Detected mismatch`: the rank within its group, and its collective."""
    return [(int(rank), tuple(rest)) for rank, *rest in _FINGERPRINT.findall(text)]


def work_in(text: str) -> tuple[str, ...]:
    """From a watchdog's line. Empty for an operation in which ranks may rightly differ."""
    found = _WORK.search(text)
    return tuple(found.groups("")) if found and not _UNEVEN.search(found[2]) else ()
