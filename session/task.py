"""The work on one prompt. Each prompt gets a new Task, so nothing of it outlives its prompt."""

import contextlib
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import prompts
from backends.protocol import Backend
from runs.asking import Question
from runs.events import Call, End, Start
from runs.history import text_of, user_text
from runs.limits import CHECK, Budget
from runs.saved.journal import save_event
from runs.saved.loading import Prompt
from runs.settings import Settings
from runs.stop import Stop
from session.briefing import news_of_undo, opening_notes, own_words
from session.open_run import OpenRun
from undo.git.records import news_of_git
from workspace.files.images import Image

if TYPE_CHECKING:
    from check.checker import Checker

# main.run_agent. It takes turns on a prompt, or with None goes on, and returns the answer.
Loop = Callable[[Backend, "Task", str | None], str]


class Task:
    def __init__(
        self, opened: OpenRun, settings: Settings, asks_to_go_on: bool, tries: Sequence[End]
    ) -> None:
        self.run, self.max_iterations = opened.run, settings.turn_limit
        self._opened, self._settings, self._asks_to_go_on = opened, settings, asks_to_go_on
        self._record: Prompt | None = None  # set once the prompt is in the journal
        self._checker: Checker | None = None
        self._check_passed: bool | None = None
        self._checked_turn = 0
        self._is_plan = settings.plan
        self.run.transcript.introduce = self._introduce_steering
        self.run.budget = Budget(
            settings.max_seconds,
            settings.max_tokens,
            opened.cancellation,
            settings.max_cost,
            settings.shows_cost,
            settings.effort,
        )
        self._try = len(tries) + 1
        self.run.budget.earlier_tries = tries

    def answer(
        self, prompt: str | None, images: Sequence[Image], loop: Loop, backend: Backend
    ) -> str:
        prompt = self._begin(prompt, images)
        budget, messages = self.run.budget, self.run.transcript.messages
        # A run can have stopped after its answer, but before that was checked.
        if prompt is None and messages[-1].role == "model" and self.is_done():
            return text_of(messages[-1])
        while True:
            if self.run.traits.has_long_tasks:
                budget.last_turn = budget.turns + self.max_iterations
            try:
                return loop(backend, self, prompt)
            except Stop as stop:
                if stop.status != "max_iterations":
                    raise
                if not self._person_says_go_on():
                    self._check_unfinished_try()
                    raise
            prompt = None

    def is_done(self) -> bool:
        """Whether the answer stands. If not, the messages now end with the reason."""
        run = self.run
        if run.transcript.deliver():
            return False
        if self._checker is None:
            return True
        is_unchecked = self._may_be_question and self._check_passed is None
        if is_unchecked and not self._checker.has_work_to_check():
            run.events.notice("No file was changed, so the check was not run.")
            return True
        failure = self._check(self._checker, text_of(run.transcript.messages[-1]))
        if failure is not None:
            run.transcript.add_text(failure)
            run.budget.repeats.note(Call(CHECK, {}, None), failure, None)
            run.check_limits()
        return failure is None

    def finish(self, end: End) -> None:
        """Add what the prompt spent and changed to its ending, and save that."""
        run, budget, journal = self.run, self.run.budget, self._opened.journal
        if end.status == "max_iterations" and self._check_passed is False:
            end.status, end.error = "check_failed", f"{end.error} The check still fails."
        end.usage = {**budget.usage(), "cost_usd": budget.cost}
        end.model, end.check_passed = budget.model, self._check_passed
        end.seconds = round(time.monotonic() - budget.started, 3)
        run.transcript.drop_unsent()
        if self._record is None:
            return
        if not self._settings.in_conversation:
            with contextlib.suppress(Stop):  # its notice is saved too, which may fail
                self._opened.jobs.stop_all("as the run has ended")
        self._opened.recorder.describe(end)
        if self._checker:
            self._checker.describe(end)
        run.window.changed.update(end.changed_files)
        self._record.status, end.run = end.status, journal.run
        with contextlib.suppress(Stop):  # the caller must learn of the end, even if it is not saved
            run.transcript.answer_open_calls()
        with contextlib.suppress(Stop):
            save_event(journal, End(**run.masker.mask_all(vars(end))))

    def _begin(self, prompt: str | None, images: Sequence[Image]) -> str | None:
        """Put the prompt on record, and return it as the model may see it."""
        opened, run = self._opened, self.run
        root = str(opened.state.root)
        run.events.emit(Start(prompt, opened.journal.run, root, opened.model, run.tools))
        saved = opened.saved() if opened.last_prompt else None
        earlier, standing = (saved.prompts, saved.not_rewound()) if saved else ([], [])
        last = standing[-1] if standing else None
        if prompt is None and (last is None or last is not earlier[-1]):
            raise Stop("that run has no prompt to go on with. Give it one.")
        self._is_plan |= bool(prompt is None and last and last.is_plan)
        opened.use_mode(self._settings.approve, self._is_plan)
        opened.brief_once()
        self._checker = None if self._is_plan else self._checker_for(prompt, earlier)
        self._may_be_question = self._settings.in_conversation and prompt is not None
        run.has_check = self._checker is not None
        run.transcript.pinned.pop("check", None)
        if self._checker:
            run.transcript.pinned["check"] = self._checker.introduction()
        if prompt is None and last and last.undone:
            prompt = last.text
        run.transcript.deliver()  # such as the end of a job, since the last prompt
        news = [news_of_undo(saved), news_of_git(saved)] if saved else []
        if prompt is None:
            self._tell(news)
        else:
            run.masker.refresh()
            prompt = run.masker.mask(prompt)
            self._introduce(prompt, images, news, last)
            last = Prompt(earlier[-1].number + 1 if earlier else 1, prompt, opened.model, 0)
        assert last
        self._save(last, is_resumed=prompt is None)
        try:
            opened.start_servers()
        except BaseException:
            if prompt is not None:  # it is on record, and the loop will not get to add it
                run.transcript.messages.append(user_text(prompt))
            raise
        return prompt

    def _introduce(
        self, prompt: str, images: Sequence[Image], news: list[str], previous: Prompt | None
    ) -> None:
        """Tell the model what it should know before it reads this prompt."""
        notes = opening_notes(self.run, prompt, previous is None, self._settings.is_typed)
        texts = [*news, prompts.CANCELLED * bool(previous and previous.status == "interrupted")]
        texts += [prompts.NEW_TRY.format(number=self._try)] if self._try > 1 else []
        texts += [notes.text, prompts.ATTACHED_IMAGES * bool(images)]
        if self._is_plan:
            texts.append(prompts.PLANNING)
        elif previous and previous.is_plan:
            texts.append(prompts.PLANNING_IS_OVER)
        if self._checker:
            texts.append(self._checker.introduction())
            self.run.transcript.pin("check", texts[-1])
        self._tell(texts, [*notes.images, *images])

    def _introduce_steering(self, text: str) -> None:
        notes = opening_notes(self.run, text, False, self._settings.is_typed)
        self._tell([notes.text], notes.images)

    def _tell(self, texts: list[str], images: Sequence[Image] = ()) -> None:
        if images:
            self.run.warn_of_images()
        if text := "\n\n".join(filter(None, texts)):
            self.run.transcript.add_text(text, images=images)

    def _save(self, record: Prompt, is_resumed: bool) -> None:
        opened, run = self._opened, self.run
        record.check = self._checker.check._asdict() if self._checker else None
        opened.journal.append(
            "prompt",
            number=record.number,
            text=record.text,
            resumed=is_resumed,
            model=opened.model,
            check=record.check,
            conversation=self._settings.in_conversation,
            plan=self._is_plan,
        )
        may_run_commands = not run.traits.is_for_machine and not run.read_only
        opened.last_prompt, run.budget.task = record, own_words(record.text)
        opened.recorder.begin_prompt(record.changes, run.budget, may_run_commands)
        self._record = record

    def _checker_for(self, prompt: str | None, earlier: list[Prompt]) -> "Checker | None":
        if not (self._settings.check or (earlier and earlier[-1].check)):
            return None
        from check.choosing import checker_for  # only a run with a check loads these

        return checker_for(
            prompt is None,
            earlier,
            self._settings,
            self.run,
            self._opened.recorder,
            self._opened.approval.ask,
        )

    def _check(self, checker: "Checker", answer: str) -> str | None:
        self._check_passed, self._checked_turn = False, self.run.budget.turns
        failure = checker.failure(answer)
        self._check_passed = failure is None
        return failure

    def _check_unfinished_try(self) -> None:
        """A try that ran out of turns may have done the job, and must then not be taken back."""
        is_try = self._settings.tries > 1 and not self._settings.in_conversation
        is_due = is_try and self._checked_turn != self.run.budget.turns
        if is_due and self._checker and self._checker.has_work_to_check():
            self._check(self._checker, "")

    def _person_says_go_on(self) -> bool:
        ask, turns = self._opened.approval.ask, self.run.budget.turns
        text = f"No answer after {turns} turns. Go on for {self.max_iterations} more?"
        question = Question(text, offers_always=False, takes_reason=False)
        return bool(self._asks_to_go_on and ask and ask(question).allowed)
