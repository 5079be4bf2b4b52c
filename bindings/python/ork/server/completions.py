"""/v1/completions."""

from collections.abc import Iterator

from ..errors import InputError
from ..generation import Generation
from ..language import LanguageModel
from ..text import Detokenizer
from .choices import Choices, Endpoint, Json, Piece, Prompt
from .errors import refusal
from .jobs import Reply
from .schemas import CompletionRequest, parse
from .service import Service


def _text(piece: Piece) -> Json:
    return {"text": piece.text}


ENDPOINT = Endpoint("cmpl", "text_completion", "text_completion", _text, _text)


def prepare_completion(service: Service, body: bytes) -> Reply:
    model = service.language
    request = parse(CompletionRequest, body)
    request.check_biases(model.session.logit_count)
    try:
        return Choices(service, request, ENDPOINT, [_prompt(model, request, text) for text in request.prompt]).reply()
    except InputError as error:
        raise refusal(error, "prompt") from None


def _prompt(model: LanguageModel, request: CompletionRequest, text: str | list[int]) -> Prompt:
    ids = model.text_prompt(text) if isinstance(text, str) else text

    def start(choice: int) -> Generation:
        return model.generate(ids, max_tokens=request.max_tokens, stop=request.stop, sampling=request.sampling(choice))

    def read(generation: Generation) -> Iterator[Piece]:
        if request.echo:
            yield Piece(text if isinstance(text, str) else _spell(model, ids))
        for piece in generation:
            yield Piece(piece)
        yield Piece(finish=generation.finish)

    return Prompt(start, read)


def _spell(model: LanguageModel, ids: list[int]) -> str:
    detokenizer = Detokenizer(model.vocabulary, special=True, continues=False)
    return (b"".join(map(detokenizer.spell, ids)) + detokenizer.end()).decode()
