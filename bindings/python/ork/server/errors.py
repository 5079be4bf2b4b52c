"""Failures, in the form that the protocol gives them."""

import json
import logging
from collections.abc import Mapping

from fastapi import Request, Response
from starlette.exceptions import HTTPException

from ..errors import ContextError, Error, InputError

log = logging.getLogger("ork")

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error", 500: "server_error",
          503: "server_error"}


class ApiError(Exception):
    """`param` names the request's field that is at fault."""

    def __init__(self, status: int, message: str, *, param: str | None = None, code: str | None = None,
                 headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers
        kind = _TYPES.get(status, "invalid_request_error")
        self.body = {"error": {"message": message, "type": kind, "param": param, "code": code}}


def refusal(error: InputError, param: str | None) -> ApiError:
    return ApiError(400, str(error), param=param,
                    code="context_length_exceeded" if isinstance(error, ContextError) else None)


def as_api_error(error: BaseException) -> ApiError:
    """Whatever is not a refusal already is the server's fault, and is logged."""
    if isinstance(error, ApiError):
        return error
    if isinstance(error, Error):
        log.error("a request failed: %s", error)
        return ApiError(500, str(error))
    log.error("a request failed", exc_info=error)
    return ApiError(500, "the server failed; its log has the cause")


async def error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = ApiError(error.status_code, f"{error.detail}: {request.method} {request.scope['path']}",
                         headers=error.headers)
    failure = as_api_error(error)
    return Response(json.dumps(failure.body), failure.status, failure.headers, "application/json")
