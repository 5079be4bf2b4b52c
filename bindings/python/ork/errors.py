"""The exceptions and warnings of the package."""


class Error(Exception):
    """The base of the package's exceptions."""


class CompileError(Error):
    """The compiler refused a model. The message is all that it said, with source lines and hints."""


class BlobError(Error):
    """A blob cannot be read, is damaged, or is not of the kind that was asked for."""


class DeviceError(Error):
    """The NPU is missing, may not be opened, or failed."""


class InputError(Error, ValueError):
    """An argument has a wrong name, shape or value."""


class ContextError(InputError):
    """A text has more tokens than the model was compiled for."""


class TemplateError(InputError):
    """The chat template is missing or faulty, or refused the messages."""


class CompileWarning(UserWarning):
    """A warning of the compiler's."""


class SimulatorWarning(UserWarning):
    """There is no NPU, so the simulator is used."""
