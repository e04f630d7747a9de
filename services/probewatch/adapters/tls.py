"""TLS contexts whose errors name the file."""

import ssl
from pathlib import Path

from probewatch.errors import ProbewatchError


def client_context(ca: Path | None, cert: Path | None, key: Path | None, *, verify: bool = True) -> ssl.SSLContext:
    reading = ca
    try:
        context = ssl.create_default_context(cafile=ca) if verify else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        reading = key if key and not key.exists() else cert
        if cert:
            context.load_cert_chain(cert, key, password="")
    except ssl.SSLError as error:
        raise ProbewatchError(f"{reading} is not a usable PEM certificate, or its key does not fit") from error
    except OSError as error:
        raise ProbewatchError(f"cannot read {reading}: {error.strerror}") from error
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Many cluster CAs lack the extensions that it asks for.
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context
