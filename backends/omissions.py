"""What a model has refused, so that later requests go without it: images, an effort or a tool."""

import re
from dataclasses import replace

from google.genai import types

import prompts
from backends.http import one_line
from backends.protocol import Request, Retry
from backends.request_images import images_in, without_images
from workspace.wording import list_names

_IMAGES = r"(?i)image|vision|multi-?modal|mmproj|content\b.{0,30}\b(?:be|expected) (?:a )?string"
_NO_IMAGES_AT_ALL = (
    r"(?i)vision|modal|mmproj|content\b.{0,30}\bstring|unknown variant"
    r"|support\w* (?:for )?image|image[ _]\w+ (?:is|are) (?:not|only) supported"
)
_EFFORT = r"(?i)effort|thinking.?(?:level|budget|config)|support thinking|think value"
_SCHEMA = r"(?i)schema|function_?declarations|\btools[.\[]\d"
# Such as tools.7.input_schema, tools[7].parameters or tools[0].function_declarations[7].
_TOOL_NUMBER = r"(?i)(?:function_?declarations|\btools)[.\[](\d+)\b(?!\]\.function_?declarations)"


class Omissions:
    def __init__(self) -> None:
        self.can_see = True
        self._has_told_of_images = False
        self._efforts: set[str] = set()
        self._tools: set[str] = set()
        self._taken_images: set[int] = set()
        self._refused_images: set[int] = set()
        # After a refusal, the sets of images to try going without. The first is being tried.
        self._suspects: list[set[int]] = []

    def applied_to(self, request: Request) -> Request:
        messages = request.messages
        if not self.can_see and any(map(images_in, messages)):
            messages = [without_images(each, prompts.IMAGE_UNSEEN) for each in messages]
            if not self._has_told_of_images:
                request.notice("This model cannot see images, so it gets a note in their place.")
            self._has_told_of_images = True
        if unwanted := self._refused_images.union(*self._suspects[:1]):
            messages = [_without(unwanted, each) for each in messages]
        tools = [tool for tool in request.tools if tool.name not in self._tools]
        effort = None if request.effort in self._efforts else request.effort
        return replace(request, messages=messages, tools=tools, effort=effort)

    def note_success(self, request: Request) -> None:
        self._taken_images.update(_images_of(request))
        self._refused_images.update(*self._suspects[:1])
        self._suspects = []

    def learn(self, complaint: str, request: Request) -> Retry | None:
        """Heed a server's complaint about `request`, if it is about one of these."""
        said = one_line(complaint, 200)
        if names := _tools_blamed(complaint, request):
            self._tools.update(names)
            problem = f"Going on without {list_names(names)}: the server refuses a schema ({said})"
        elif re.search(_IMAGES, complaint) and (images := _images_of(request)):
            if not re.search(_NO_IMAGES_AT_ALL, complaint) and self._suspect_next(images):
                problem = f"The server refuses an image ({said}), so the model gets a note for it"
            else:
                self.can_see = False
                self._has_told_of_images = True
                problem = f"The server refuses images ({said}), so a note stands in their place"
        elif re.search(_EFFORT, complaint) and request.effort:
            self._efforts.add(request.effort)
            problem = f"Going on without the effort {request.effort}, which is refused ({said})"
        else:
            return None
        return Retry(problem, mended=True)

    def _suspect_next(self, images: list[int]) -> bool:
        """Try without each new image in turn, and then without all of them. False: none is left."""
        if self._suspects:
            del self._suspects[0]
        elif new := [image for image in images if image not in self._taken_images]:
            self._suspects = [{image} for image in new]
            if len(new) > 1:
                self._suspects.append(set(new))
        return bool(self._suspects)


def _images_of(request: Request) -> list[int]:
    """A hash stands for each."""
    images = (image for content in request.messages for image in images_in(content))
    return list(dict.fromkeys(hash(image.data) for image in images))


def _without(unwanted: set[int], content: types.Content) -> types.Content:
    note = types.Part(text=f"\n{prompts.IMAGE_REFUSED}\n")
    parts = [
        note if part.inline_data and hash(part.inline_data.data) in unwanted else part
        for part in content.parts or []
    ]
    return types.Content(role=content.role, parts=parts) if images_in(content) else content


def _tools_blamed(complaint: str, request: Request) -> list[str]:
    """Only an MCP server's tools can be spared. If the complaint points at none, all of them go."""
    if not re.search(_SCHEMA, complaint):
        return []
    names = [tool.name or "" for tool in request.tools]
    numbers = re.findall(_TOOL_NUMBER, complaint)
    words = re.findall(r"[\w-]+", complaint)
    blamed = [name for place, name in enumerate(names) if str(place) in numbers or name in words]
    return [name for name in blamed or names if name.startswith("mcp__")]
