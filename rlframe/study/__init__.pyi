from .estimator_lab import Errors as Errors
from .estimator_lab import LabResult as LabResult
from .estimator_lab import Measurement as Measurement
from .estimator_lab import lab as lab
from .lab_report import lab_table as lab_table
from .lab_report import plot_lab as plot_lab
