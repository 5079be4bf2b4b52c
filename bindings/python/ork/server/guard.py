"""Decides whether a request is read at all: by its key, its host, its content type and its size."""

import hmac
import ipaddress
import re

from fastapi import Request
from starlette.requests import ClientDisconnect

from .errors import ApiError


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Guard:
    def __init__(self, host: str, address: str, api_key: str | None, max_body: int) -> None:
        """`host` is as the user wrote it, and `address` is what it stands for."""
        self._host = host.lower()
        self._is_local = is_loopback(address)
        self._api_key = api_key
        self._max_body = max_body

    async def admit(self, request: Request) -> None:
        if self._api_key is not None:
            scheme, _, key = request.headers.get("authorization", "").partition(" ")
            is_right = hmac.compare_digest(key.encode("latin-1").strip(), self._api_key.encode())
            if scheme.lower() != "bearer" or not is_right:
                raise ApiError(401, "the API key is missing or wrong; send it as 'Authorization: Bearer KEY'",
                               code="invalid_api_key", headers={"WWW-Authenticate": "Bearer"})
        elif self._is_local:
            # A web page can point its own domain at 127.0.0.1, but the browser still sends that domain's name.
            host = re.sub(r":\d+$", "", request.headers.get("host", "localhost")).strip("[]").lower()
            if host != self._host and not is_loopback(host):
                raise ApiError(403, f"without an API key, the server answers only to localhost, not to '{host}'")

    async def read_body(self, request: Request) -> bytes:
        # A browser lets a page send JSON to another site only if that site agrees, and this one never does.
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise ApiError(415, "the request needs the header 'Content-Type: application/json'")
        self._check_size(int(request.headers.get("content-length", 0)))
        body = bytearray()
        try:
            async for chunk in request.stream():
                body += chunk
                self._check_size(len(body))
        except ClientDisconnect:
            raise ApiError(400, "the request was cut short") from None
        return bytes(body)

    def _check_size(self, size: int) -> None:
        if size > self._max_body:
            raise ApiError(413, f"the request is larger than the server's --max-body of {self._max_body} bytes",
                           code="request_too_large")
