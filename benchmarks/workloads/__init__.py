"""What is measured. To add a workload, subclass `Workload` in a new module here, and list it below."""

from benchmarks.workloads.argmax import Argmax
from benchmarks.workloads.argmin_per_bin import ArgminPerBin
from benchmarks.workloads.black_scholes import BlackScholes
from benchmarks.workloads.cumsum import Cumsum, IntegerCumsum
from benchmarks.workloads.histogram import Histogram
from benchmarks.workloads.recurrence import Compose, Recurrence
from benchmarks.workloads.saxpy import Saxpy, WarmCall
from benchmarks.workloads.segment_sum import MaxSegmentSum
from benchmarks.workloads.sums import Dot, Sum
from benchmarks.workloads.variance import MeanVariance

WORKLOADS = (
    Saxpy(),
    WarmCall(),
    BlackScholes(),
    Sum(),
    Dot(),
    MeanVariance(),
    Argmax(),
    MaxSegmentSum(),
    Compose(),
    Cumsum(),
    IntegerCumsum(),
    Recurrence(),
    Histogram("bytes", 256, skewed=False),
    Histogram("bytes", 256, skewed=True),
    Histogram("million", 1 << 20, skewed=False),
    Histogram("million", 1 << 20, skewed=True),
    ArgminPerBin(),
)
