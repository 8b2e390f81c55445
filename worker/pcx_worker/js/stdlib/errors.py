"""Python's exceptions as the Go errors that JavaScript throws, returns and catches."""

from collections.abc import Iterable, Mapping
from typing import Any

from pcx_worker.errors import ApiError, FieldError, MissingError, ValidationError
from pcx_worker.js.engine.errors import NoSuchFileError
from pcx_worker.js.engine.host import UNDEFINED, View, live, names, view_of


def error_text(error: object) -> str:
    """Returns an error's text in Go's wording, since scripts show it and search it."""
    if isinstance(error, ValidationError):
        error = error.errors
    if isinstance(error, Mapping):
        return "; ".join(_entry(name, item) for name, item in sorted(error.items())) + "."
    if isinstance(error, MissingError) and not isinstance(error, NoSuchFileError):
        return "sql: no rows in result set"
    if isinstance(error, FieldError) and error.code == "validation_required":
        return error.message.replace("Cannot be blank.", "cannot be blank")
    return str(error)


def _entry(name: str, item: object) -> str:
    if isinstance(item, Mapping | ValidationError):
        return f"{name}: ({error_text(item)})"
    return f"{name}: {error_text(item).removesuffix('.')}"


@view_of(BaseException)
class ErrorView(View[Any]):
    js_label = "error"

    def error(self) -> str:
        return error_text(self.target)

    def js_text(self) -> str:
        return self.error()


@view_of(FieldError)
class FieldErrorView(ErrorView):
    def code(self) -> str:
        return str(self.target.code)

    def message(self) -> str:
        return self.error()

    def params(self) -> dict[str, Any]:
        return dict(self.target.params or {})

    def set_code(self, code: str) -> FieldError:
        return FieldError(code, self.target.message, self.target.params)

    def set_message(self, message: str) -> FieldError:
        return FieldError(self.target.code, message, self.target.params)

    def set_params(self, params: dict[str, Any]) -> FieldError:
        message = self.target.message
        for name, value in params.items():
            message = message.replace(f"{{{{.{name}}}}}", str(value))
        return FieldError(self.target.code, message, params)

    def add_param(self, name: str, value: Any) -> FieldError:
        return self.set_params(self.params() | {name: value})


@view_of(ValidationError)
class ValidationErrorView(ErrorView):
    def js_keys(self) -> Iterable[str]:
        return list(self.target.errors)

    def js_get(self, key: str) -> object:
        return live(self.target.errors.get(key, UNDEFINED))

    def js_json(self) -> object:
        return {name: error_text(item) for name, item in self.target.errors.items()}


@view_of(ApiError)
class ApiErrorView(ErrorView):
    js_missing = names("is")

    @property
    def data(self) -> Any:
        return self.target.data

    @data.setter
    def data(self, data: dict[str, Any]) -> None:
        self.target.data = data

    @property
    def message(self) -> str:
        return str(self.target.message)

    @message.setter
    def message(self, message: str) -> None:
        self.target.message = message

    @property
    def status(self) -> int:
        return int(self.target.status)

    @status.setter
    def status(self, status: int) -> None:
        self.target.status = status

    def error(self) -> str:
        return self.message

    def raw_data(self) -> object:
        return live(getattr(self.target, "raw_data", self.target.__cause__))


def api_error(kind: type[ApiError], *arguments: Any) -> ApiError:
    """Makes an API error. The last argument is its data, which `rawData()` returns unchanged."""
    error = kind(*arguments)
    if not 200 <= error.status <= 599:
        error.status = 500
    vars(error)["raw_data"] = arguments[-1]
    return error
