"""The ways in which a model's summary can fail without the provider's saying so."""

from machines.failures.classes import Failure
from watchkeeper.briefs.source import UNFINISHED

STALLED = Failure(code="STALLED", message="The model went silent, so the call was cancelled.")
CUT_AT_CAP = Failure(code=UNFINISHED, message="The model's reply was cut at its output cap.")
CALLED_A_TOOL = Failure(code=UNFINISHED, message="The model called a tool in place of finishing its reply.")
NOT_FINISHED = Failure(code=UNFINISHED, message="The model did not finish its reply.")
EMPTY = Failure(code="EMPTY_RESPONSE", message="The model's reply had no text.", guess="server")
