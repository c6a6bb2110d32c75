"""Put each image, sound and document where the model can read it, or refuse.

What a tool returned stays in the history, where a refusal would repeat on every turn. So a tool's file that
the model can't take becomes a note, with a warning.
"""

from collections.abc import Mapping
from dataclasses import replace

from translators.errors import Invalid, Unsupported, Warnings
from translators.fit.file_contents import is_pdf, plain_base64, text_in, with_detected_type
from translators.fit.history import Run
from translators.fit.images import ImageCount, image_fault, size_fault
from translators.fit.profiles import Target
from translators.items import Call, Item, Media, Message, Part, Result, Text

# Where a profile passes any type of file, a server tool's must still be a document.
_OFFICE = (
    "application/msword",
    "application/rtf",
    "application/vnd.ms-",
    "application/vnd.oasis.",
    "application/vnd.openxml",
)
# Browsers and type tables take a `.ts` file for a video.
_TYPESCRIPT = ("video/mp2t", "video/vnd.dlna.mpeg-tts")


class NeedsFetch(Unsupported):
    """The provider won't fetch these URLs. Fetch them and translate again."""

    def __init__(self, urls: list[str], model: str) -> None:
        super().__init__(
            "messages",
            f"{model} can't fetch {urls[0][:200]}. Send the file inline as base64, or ask the "
            "operator to switch on `fetch`.",
        )
        self.urls = urls


def place_media(runs: list[Run], target: Target, fetched: Mapping[str, Media], warnings: Warnings) -> None:
    if not _has_media(runs):
        return
    placer = _Placer(target, fetched, warnings)
    for run in runs:
        placer.answered = run is not runs[-1]
        run.items = [placer.place(item) for item in run.items]
        if placer.moved and not run.by_model:
            results = sum(isinstance(item, Result) for item in run.items)
            run.items.insert(results, placer.take_moved())
    if placer.moved:
        runs.append(Run(False, [placer.take_moved()]))
    if placer.missing:
        raise NeedsFetch(list(placer.missing), target.model)
    if placer.has_documents and not target.profile.documents_beside_results:
        runs[:] = [each for run in runs for each in _documents_apart(run)]


def _has_media(runs: list[Run]) -> bool:
    return Media in [
        type(part)
        for run in runs
        for item in run.items
        if type(item) is Message or type(item) is Result
        for part in item.parts
    ]


def _documents_apart(run: Run) -> list[Run]:
    """Start a new user turn at the first message with a document, so that what precedes it is unchanged."""
    if isinstance(run.items[0], Result):
        for index, item in enumerate(run.items):
            if isinstance(item, Message) and any(map(_is_document, item.parts)):
                filler = Run(True, [Message("assistant", [Text(".")])])
                return [Run(False, run.items[:index]), filler, Run(False, run.items[index:])]
    return [run]


def _is_document(part: Part) -> bool:
    return isinstance(part, Media) and part.kind in ("pdf", "file", "text")


class _Placer:
    def __init__(self, target: Target, fetched: Mapping[str, Media], warnings: Warnings) -> None:
        self.model = target.model
        self.profile = target.profile
        self.fetched = fetched
        self.warnings = warnings
        self.moved: list[Part] = []  # These parts go into the next user message.
        self.missing: dict[str, None] = {}
        self.server_calls: set[str] = set()
        self.answered = False  # A model has replied since the items that are being placed.
        self.has_documents = False
        self.images = ImageCount(target.profile)

    def take_moved(self) -> Message:
        message, self.moved = Message("user", self.moved), []
        return message

    def place(self, item: Item) -> Item:
        if isinstance(item, Call) and item.server:
            self.server_calls.add(item.id)
        if isinstance(item, Message | Result):
            for part in item.parts:
                if isinstance(part, Media):
                    return replace(item, parts=[self._part(part, item) for part in item.parts])
        return item

    def _part(self, part: Part, owner: Message | Result) -> Part:
        if isinstance(part, Text):
            return part
        media = self._from_tool(part, owner) if isinstance(owner, Result) else self._from_message(part)
        if isinstance(media, Text):
            return media
        if media.kind == "image" and (fault := self.images.add(media)):
            if isinstance(owner, Result):
                return self._note(media, fault)
            self.warnings.adapted("messages", f"an image {fault}", "the model was told of it instead")
            return Text(f"[An image was left out, since it {fault}.]", media.cache)
        self.has_documents |= _is_document(media)
        if media.detail == "low" and not self.profile.image_detail:
            self.warnings.adapted("detail", f"{self.model} reads every image in full")
        if isinstance(owner, Result) and not self._fits_in(owner, media):
            self.moved += [Text(f"File from tool call {owner.call_id}:"), media]
            return Text("[The file follows in the next message.]")
        if isinstance(owner, Message) and owner.role != "user" and not self.profile.media_in_any_role:
            self.moved += [Text(f"File from the {owner.role}'s last message:"), media]
            return Text(media.name or "[file]")
        return media

    def _fits_in(self, result: Result, media: Media) -> bool:
        return media.kind in self.profile.result_media and (self.profile.error_media or not result.error)

    def _from_message(self, media: Media) -> Part:
        part = self._readable(media)
        # The provider judges a new image. One that another model took earlier must not end the conversation.
        earlier_image = self.answered and isinstance(part, Media) and part.kind == "image"
        if earlier_image and (fault := size_fault(media.data, self.profile)):
            self.warnings.adapted("messages", f"an earlier image {fault}", "the model was told of it instead")
            return Text(f"[An image was left out, since it {fault}.]", media.cache)
        return part

    def _from_tool(self, media: Media, result: Result) -> Part:
        ours = result.call_id in self.server_calls
        if not (media.url or media.file_id):
            if not (data := plain_base64(media.data)):
                return self._note(media, "is not valid base64")
            media = with_detected_type(replace(media, data=data))
            if fault := self._fault(media):
                return self._note(media, fault)
        try:
            part = self._readable(media)
        except (Unsupported, Invalid):
            if not ours:  # The client can change its own tool, and another model may read the file.
                raise
            return self._note(media, "this model can't read")
        if isinstance(part, Text):
            return part
        if ours and part.kind == "file" and not (self.profile.file_types or part.mime.startswith(_OFFICE)):
            return self._note(media, "this model can't read")
        if media.url and part.data and (fault := self._fault(part)):
            return self._note(part, fault)
        return part

    def _fault(self, media: Media) -> str:
        if media.kind == "image" and "image" in self.profile.media:
            return image_fault(media, self.profile)
        if media.kind == "pdf" and not is_pdf(media.data) and not self._may_be_text(media):
            return "is damaged"
        return ""

    def _note(self, media: Media, fault: str) -> Text:
        file = f"a file of type {media.mime[:100]}" + (f" ({media.name[:100]})" if media.name else "")
        self.warnings.note(f"tools: a tool returned {file} that {fault}; the model was told of it instead")
        return Text(f"[The tool returned {file} that {fault}.]", media.cache)

    def _readable(self, media: Media) -> Part:
        if media.file_id:
            if not self.profile.file_ids:
                raise Unsupported("file_id", f"{self.model} can't read a file by id. Send it inline.")
            return media
        if media.url.startswith(("gs://", "s3://")):
            if media.url[:5] != self.profile.bucket_scheme or media.kind not in self.profile.bucket_urls:
                raise Unsupported("messages", f"{self.model} can't read {media.url[:200]}. Send it inline.")
        elif media.url and media.kind not in self.profile.media_urls:
            if media.kind in ("image", "audio", "video") and media.kind not in self.profile.media:
                raise self._unreadable(media)  # The model can't read this kind, so a fetch would not help.
            if media.url not in self.fetched:
                self.missing[media.url] = None
                return media
            found = self.fetched[media.url]
            media = replace(media, url="", data=found.data, mime=found.mime or media.mime)
        media = with_detected_type(media)
        if media.data and self._may_be_text(media):
            if (text := text_in(media)) is not None:
                return Text(f"File {media.name or '(unnamed)'}:\n{text}", media.cache)
            if media.kind == "text":
                raise Invalid("file_data", f"of {media.name or 'a text file'} is not UTF-8 text in base64")
        if media.kind == "text":
            return media
        types = {"image": self.profile.image_types, "file": self.profile.file_types}.get(media.kind)
        if media.kind not in self.profile.media or (types and media.mime not in types):
            raise self._unreadable(media)
        return media

    def _may_be_text(self, media: Media) -> bool:
        """No table lists every type of text, and clients mislabel source files, so the bytes decide."""
        if media.kind == "file":
            return media.mime not in self.profile.file_types
        if media.kind == "pdf":
            suffix = media.name.lower().rpartition(".")[2]
            return suffix not in ("", "pdf") and not is_pdf(media.data)
        return media.kind == "text" or media.mime in _TYPESCRIPT

    def _unreadable(self, media: Media) -> Unsupported:
        return Unsupported("messages", f"{self.model} can't read files of type {media.mime}.")
