"""The site's `notify`, as Airflow's notifiers.

Their `notify` is called directly: calling a notifier itself would read the digest's text as a template.
"""

from collections.abc import Callable

from airflow.sdk import Context, conf

from benchwatch.model.events import Digest
from benchwatch.model.site import Email, Notify, Slack
from benchwatch.notifications.digest import as_html, as_slack, title_of


def channels_of(notify: Notify, context: Context) -> dict[str, Callable[[Digest], None]]:
    url = conf.get("api", "base_url", fallback=None) or "http://localhost:8080"
    channels: dict[str, Callable[[Digest], None]] = {}
    if slack := notify.slack:
        channels["slack"] = lambda digest: _post(slack, digest, url, context)
    if email := notify.email:
        channels["email"] = lambda digest: _mail(email, digest, url, context)
    return channels


def _post(slack: Slack, digest: Digest, url: str, context: Context) -> None:
    from airflow.providers.slack.notifications.slack_webhook import SlackWebhookNotifier

    SlackWebhookNotifier(slack_webhook_conn_id=slack.conn_id, unfurl_links=False, **as_slack(digest, url)).notify(
        context
    )


def _mail(email: Email, digest: Digest, url: str, context: Context) -> None:
    from airflow.providers.smtp.notifications.smtp import SmtpNotifier

    message = {"subject": title_of(digest), "html_content": as_html(digest, url)}
    SmtpNotifier(email.to, email.sender, smtp_conn_id=email.conn_id, **message).notify(context)  # type: ignore[arg-type]
