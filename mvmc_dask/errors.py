"""The errors that users are meant to read. Each names the place and the remedy."""


class InputError(ValueError):
    """The data, a setting or a path cannot be used; running again will not help."""


class ClusterError(RuntimeError):
    """The scheduler or its workers cannot do the job; running again may help."""


class BusyError(RuntimeError):
    """Another run is writing the same output; running again when it ends will help."""


def missing_extra(what: object, package: str | None, extra: str) -> InputError:
    return InputError(
        f'{what} needs {package}. In your clone of mvmc_dask, run: pip install ".[{extra}]"'
    )
