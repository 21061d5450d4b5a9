"""From what a program wrote to the server that is meant, and the key that may go there."""

from __future__ import annotations

import re
from urllib.parse import SplitResult, unquote, urlsplit

from msgspec import Struct

from toolhand.errors import UsageError
from toolhand.models.request import Settings
from toolhand.models.vendors import VENDORS, WAYS, Format, Vendor, key_of


class Target(Struct, frozen=True):
    """A model on a server. It holds no secret but `query` and `settings.headers`, and shows neither."""

    model: str
    vendor: Vendor
    format: Format
    site: str  # scheme, host and port
    path: str
    query: str
    settings: Settings

    @property
    def origin(self) -> str:
        """Who can read what this model signs or encrypts."""
        return f"{self.format} {self.site}"

    def url(self, path: str) -> str:
        """The address of an endpoint. A `base_url` that already ends in it is taken as it is."""
        path, _, query = path.partition("?")
        query = "&".join(filter(None, (query, self.query)))
        return f"{self.site}{self.path.removesuffix(path)}{path}{'?' * bool(query)}{query}"

    def __repr__(self) -> str:
        return f"Target({self.model!r}, {self.origin!r})"


def locate(
    name: str, base_url: str | None, api_key: str | None, format: Format | None, settings: Settings
) -> tuple[Target, str | None, str | None]:
    """The target, its key, and the "user:password" of its address."""
    prefix, colon, model = name.partition(":")
    vendor = VENDORS.get(prefix) if colon else None
    if base_url is None:
        if vendor is None:
            raise UsageError(_no_vendor(name))
        if prefix == "gemini" and format == "openai-chat":
            vendor = VENDORS["gemini-openai"]
    elif vendor is None or (prefix == "mistral" and re.match(r"v?\d|latest|instruct|text", model)):
        vendor, model = None, name  # a server's own name may hold a colon, as Ollama's "mistral:7b" does
    if not model.strip():
        raise UsageError(f'{name!r} names no model. Write "{prefix}:MODEL".')
    address = split_url(vendor.base_url if vendor and base_url is None else base_url)
    site = site_of(address)
    at_home = vendor is not None and site == site_of(urlsplit(vendor.base_url))
    if vendor and at_home and vendor.keys and api_key is None:  # a key from the environment goes to its vendor alone
        api_key = key_of(vendor)
        if api_key is None and not settings.headers:
            raise UsageError(
                f"{name!r} needs a key: set {' or '.join(vendor.keys)}, or pass api_key=. "
                'Or use the model "local", which needs none.'
            )
    format = format or (vendor.format if vendor and base_url is None else "openai-chat")
    known = (v for v in VENDORS.values() if (v.keys and v.base_url.startswith(f"{site}/")) or v.base_url == site)
    vendor = vendor or next(known, None) or Vendor(site, completion_tokens=site.endswith(".azure.com"))
    login = f"{unquote(address.username)}:{unquote(address.password or '')}" if address.username else None
    target = Target(model, vendor, format, site, address.path.rstrip("/"), address.query, settings)
    return target, (api_key or "").strip() or None, login


def split_url(base_url: str | None) -> SplitResult:
    try:
        address = urlsplit(str(base_url).strip())
        if address.scheme in ("http", "https") and address.hostname and address.port != 0:
            return address
    except ValueError:
        pass
    raise UsageError("base_url must be an http or https address, such as http://localhost:8000/v1.")


def site_of(address: SplitResult) -> str:
    host = address.netloc.rpartition("@")[2].lower()
    return f"{address.scheme}://{host.removesuffix(':443' if address.scheme == 'https' else ':80')}"


def _no_vendor(name: str) -> str:
    from difflib import get_close_matches

    prefix, colon, model = name.partition(":")
    near = get_close_matches(prefix.lower(), [*VENDORS, "local", "google"], n=1) if colon else []
    guess = f' Did you mean "{near[0].replace("google", "gemini")}:{model}"?' if near else ""
    return f"{name!r} names no vendor.{guess} The vendors are {', '.join(VENDORS)}. The ways to name a model:\n{WAYS}"
