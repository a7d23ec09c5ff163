"""Converts exceptions to JSON responses with a status code and a `detail` message."""

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from troth.core.errors import InputError, TrothError, format_as_json_field, render_message
from troth.service.errors import NotFoundError, UnavailableError
from troth.service.requests import MAX_BATCH_VOTES, BatchRowError, format_field_name, get_error_cause


async def handle_troth_error(request: Request, error: TrothError) -> JSONResponse:
    """Respond 503 to UnavailableError, 404 to NotFoundError, 422 to InputError, and otherwise 500."""
    body: dict[str, object] = {"detail": render_message(error.template, format_as_json_field)}
    if isinstance(error, UnavailableError):
        # The message can contain host and file names, and /health requires no token.
        if request.url.path == "/health":
            body = {"detail": "The service is unavailable."}
        return JSONResponse(body, 503, {"Retry-After": "1"})
    if isinstance(error, NotFoundError):
        return JSONResponse(body, 404)
    if isinstance(error, BatchRowError):
        body["row"] = error.row_number
    return JSONResponse(body, 422 if isinstance(error, InputError) else 500)


async def handle_validation_error(request: Request, error: RequestValidationError) -> JSONResponse:
    """Report Pydantic's first error: 413 if the batch has too many votes, and otherwise 422."""
    first_error = error.errors()[0]
    request_part, *field_path = first_error["loc"]  # for example ("body", 3, "vote")
    cause = get_error_cause(first_error)
    if first_error["type"] == "too_long" and not field_path:
        return JSONResponse({"detail": f"The batch exceeds the limit of {MAX_BATCH_VOTES:,} votes."}, 413)
    if first_error["type"] == "json_invalid":
        input_error = InputError(
            f"The body is not valid JSON: {first_error['ctx']['error']}, at character {field_path[0]}."
        )
    elif isinstance(error.body, bytes):
        input_error = InputError("The body must be sent with Content-Type: application/json.")
    elif field_path and isinstance(field_path[0], int):
        field_prefix = f"{format_field_name(field_path[1])}: " if len(field_path) > 1 else ""
        input_error = BatchRowError(field_path[0], field_prefix + cause)
    else:
        field_prefix = f"{format_field_name(field_path[0])}: " if field_path else ""
        input_error = InputError(f"Invalid {request_part}: {field_prefix}{cause}.")
    return await handle_troth_error(request, input_error)
