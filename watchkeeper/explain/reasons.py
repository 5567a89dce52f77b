"""The sentence for each `Reason`. {0} and {1} are its values, and {text} is its text."""

from machines.vocabulary import Reason
from watchkeeper.locales import ENGLISH, N_, Say

_SIGNAL = "signal."

SIGNALS = {
    "no-balance": N_("the balance is used up"),
    "spending-limit": N_("a spending limit is reached"),
    "no-plan": N_("the plan has ended or has no allowance"),
    "over-allowance": N_("this one request is larger than the whole token allowance"),
    "output-cap": N_("the output limit asked for is too high"),
    "reply-cut": N_("the reply reached the output limit"),
    "bad-image": N_("an image in the request is not accepted"),
    "bad-attachment": N_("an image or file cannot be used"),
    "context-overflow": N_("the conversation does not fit the model's window"),
    "body-too-large": N_("the request is too large"),
    "malformed-history": N_("the history is malformed"),
    "period-cap": N_("the allowance for the day, week or plan is used up"),
    "throttled": N_("requests come too fast"),
    "model-cannot-load": N_("the model cannot run on that machine"),
    "overloaded": N_("the service is overloaded"),
    "bad-credentials": N_("the key or login is not accepted"),
    "account-barred": N_("the account may not use the service"),
    "content-refused": N_("a content filter refused the request"),
    "bad-parameter": N_("a parameter or model name is not accepted"),
    "wrapped-rejection": N_("a gateway passes on a rejection as its own failure"),
    "no-candidate": N_("the reply ended with no reason, as it does when a prompt is blocked"),
    "connection-lost": N_("the connection failed"),
    "bad-tool-call": N_("the model wrote a tool call that cannot be read"),
    "quota-exceeded": N_("a quota is used up"),
    "rate-limited": N_("a rate limit is reached"),
    "asks-for-payment": N_("more use has to be paid for"),
    "too-many-tokens": N_("there are too many tokens"),
    "no-such-model": N_("the model does not exist"),
    "not-allowed": N_("access is denied"),
    "garbled-reply": N_("the reply cannot be read"),
    "server-error": N_("the service failed"),
    "network-trouble": N_("the network failed or timed out"),
    "odd-ending": N_("the reply ended for a reason that is not known"),
    "passing-trouble": N_("the trouble is temporary"),
    "request-blamed": N_("something in the request is wrong"),
    "named-invalid": N_("the error's type is an invalid request"),
    "bad-request": N_("the request is not valid"),
    "provider-error": N_("the provider failed"),
    "request-cut": N_("the request was cut off"),
    "about-credentials": N_("the key or login is at fault"),
    "about-payment": N_("payment is at fault"),
    "about-request": N_("a part of the request is at fault"),
}

REASONS = {
    # What decided a failure's class
    "code": N_("code {0}"),
    "status": N_("status {0}"),
    "quota-returns": N_("the quota comes back in {0:.0f} s"),
    "long-limit": N_("the limit lasts for more than an hour"),
    "over-named-limit": N_("the request is larger than the token limit that the error names"),
    "refused-near-window": N_("a request near the model's window was refused with no cause given"),
    "disputed": N_("the status and the text disagree about whose fault it is"),
    "no-evidence": N_("no known code, status or wording"),
    # Why a rule was passed over
    "rule-off": N_("it is switched off"),
    "other-provider": N_("it is for the provider {0}"),
    "other-model": N_("it is for the model {0}"),
    "no-phrase": N_("the error does not contain its phrase"),
    "no-signal": N_("the error does not show {0}"),
    "no-stated-wait": N_("the provider stated no wait"),
    "too-few-repeats": N_("it is for {0} identical failures in a row"),
    "attempts-used": N_("it has used all its attempts ({0})"),
    "out-of-patience": N_("the session has been failing for longer than recovery.patience_s"),
    "wait-past-patience": N_("the stated wait is longer than recovery.patience_s"),
    "auto-handoff-off": N_("automatic handoff is off"),
    "keeps-images": N_("this host cannot leave an image out"),
    "model-unfit": N_("{0} is unknown, or the history is past its handoff point"),
    # Why a command was declined
    "already-handed-off": N_("it has already been handed off, to {0}"),
    "handoff-under-way": N_("a handoff is already under way"),
    "awaits-own-brief": N_("it has not read its own brief yet; if it is not at work, resume it first"),
    "task-held": N_("its task is still held, so there is no work to hand off"),
    "no-handoff": N_("no handoff is under way"),
    "note-is-gone": N_("that note is no longer waiting to be read"),
    "request-is-gone": N_("that request is no longer open"),
    "already-answered": N_("another answer to that request is on its way"),
    "obscured": N_("a masked part of that call could be code, so it can be approved only in {host}"),
    "all-paused": N_("all sessions are paused; `watchkeeper resume --all` ends that"),
    "already-at-work": N_("it is already at work"),
    "nothing-to-resume": N_("its last turn finished, so there is nothing to resume"),
    "imported": N_("that session was imported from {host}'s logs, and is never acted on"),
    # What became of a note
    "handed-off": N_("the session was handed off to {0}"),
    "host-refused": N_("{host} refused it: {text}"),
    "deleted": N_("you removed it from the inbox"),
    "session-is-stopped": N_("the session is stopped"),
    "session-stopped": N_("the session stopped first"),
    "session-is-idle": N_("the session is idle"),
    "person-stopped": N_("you stopped the session first"),
    "turn-ended": N_("the turn ended first"),
    # Why a note cannot be sent
    "subagent": N_("That is a subagent's session. Use the session that started it."),
    "note-empty": N_("The note is empty."),
    "note-too-long": N_("The note has {0:,} characters, and the limit is {1:,}. Attach it as a file."),
    "too-many-files": N_("The note has {0} files, and the limit is {1}."),
    "not-an-image": N_('"{text}" is named as a {0} image, but its content is not an image.'),
    "misnamed-image": N_('"{text}" is named as a {0} image, but it is a {1}. Rename it.'),
    "model-without-images": N_("The model {0} does not take images. Send the note without them, or change the model."),
    "too-many-images": N_("The note has {0} images, and the limit is {1}."),
    "image-type": N_('"{text}" is not one of the types that {host} takes: {0}.'),
    "image-too-large": N_('"{text}" is {0:g} MiB, and the limit for an image is {1:g} MiB.'),
    "image-too-wide": N_('"{text}" is {0} by {1} pixels, and the limit is {2} a side.'),
    "too-many-pixels": N_('"{text}" is {0} by {1} pixels, and the limit is {2:,} in all.'),
    "images-too-large": N_("The images come to {0:g} MiB, and the limit for one note is {1:g} MiB."),
    # The host's process
    "host-ended": N_("{host} ended unexpectedly."),
    "host-hung": N_("{host} did not answer for {0:g} s."),
    "host-outdated": N_("{host} ran the plugin of another version of watchkeeper."),
    "host-cannot-start": N_(
        "{host} stays down after {0} restarts in a row. {text} Mend the cause, then start `watchkeeper run` again."
    ),
    "host-keeps-failing": N_(
        "{host} stays down after {0} restarts in a row, having ended or hung after each. "
        "Mend the cause, then start `watchkeeper run` again."
    ),
    "host-down": N_("{host} has been down for {0} s. Sessions that wait for it: {1}."),
}


def reason_text(reason: Reason | None, say: Say = ENGLISH) -> str:
    match reason:
        case None:
            return ""
        case Reason(code="text"):
            return reason.text
        case Reason(code="sentence", values=(words,)):
            return str(words)
        case Reason(code=code) if code in REASONS:
            return say(REASONS[code], *reason.values, text=reason.text)
        case Reason(code=code) if signal := SIGNALS.get(code.removeprefix(_SIGNAL)):
            return say("the text says that {signal}", signal=say(signal))
    return " ".join(map(str, filter(None, (reason.code, *reason.values, reason.text))))  # another version logged it
