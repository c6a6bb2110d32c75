"""Every operation of the admin API."""

from gateway.accounts.admin import inputs
from gateway.api.admin import handlers, replies
from gateway.api.admin.openapi import document
from gateway.api.admin.operation import Operation
from gateway.api.endpoint import RequestContext
from gateway.api.reload import reload
from gateway.config.grants import Grants, TeamGrants
from translators.items import Json


async def get_openapi(context: RequestContext) -> Json:
    return document(OPERATIONS)


_KEY, _TEAM = "/admin/keys/{name}", "/admin/teams/{name}"
_MERGE = "Fields that are left out stay, and null resets one."
OPERATIONS = (
    Operation(
        "POST", "/admin/keys", "Make a key.", handlers.create_key, replies.KeyWithSecret, body=inputs.NewKey
    ),
    Operation(
        "GET", "/admin/keys", "List the keys by name.", handlers.list_keys, replies.KeyList, inputs.KeyQuery
    ),
    Operation("GET", _KEY, "Read a key.", handlers.get_key, replies.Key),
    Operation("PATCH", _KEY, f"Change a key. {_MERGE}", handlers.update_key, replies.Key, body=Grants),
    Operation("DELETE", _KEY, "Revoke a key. Its name stays taken.", handlers.revoke_key, replies.Key),
    Operation(
        "POST",
        f"{_KEY}/rotate",
        "Give a key a new secret. Its data and spend stay.",
        handlers.rotate_key,
        replies.KeyWithSecret,
        body=inputs.Rotation,
    ),
    Operation(
        "POST", "/admin/teams", "Make a team.", handlers.create_team, replies.Team, body=inputs.NewTeam
    ),
    Operation(
        "GET", "/admin/teams", "List the teams by name.", handlers.list_teams, replies.TeamList, inputs.Page
    ),
    Operation("GET", _TEAM, "Read a team.", handlers.get_team, replies.Team),
    Operation(
        "PATCH", _TEAM, f"Change a team. {_MERGE}", handlers.update_team, replies.Team, body=TeamGrants
    ),
    Operation(
        "DELETE", _TEAM, "Delete a team that has no active keys.", handlers.delete_team, replies.DeletedTeam
    ),
    Operation(
        "GET",
        "/admin/usage",
        "Sum tokens and cost, by default over 30 days.",
        handlers.get_usage,
        replies.Usage,
        inputs.UsageQuery,
    ),
    Operation(
        "GET",
        "/admin/turns",
        "List records, newest first.",
        handlers.list_turns,
        replies.TurnList,
        inputs.TurnQuery,
    ),
    Operation(
        "GET",
        "/admin/turns/{id}",
        "Read a record, by its x-request-id or its reply's id.",
        handlers.get_turn,
        replies.Turn,
    ),
    Operation(
        "GET",
        "/admin/targets",
        "Read each target's errors, latency and fallbacks, by default over an hour.",
        handlers.get_targets,
        replies.Targets,
        inputs.Span,
    ),
    Operation(
        "GET",
        "/admin/sessions",
        "List the sessions that were active in a span of time, each summed whole.",
        handlers.list_sessions,
        replies.SessionList,
        inputs.SessionsQuery,
    ),
    Operation(
        "GET",
        "/admin/sessions/{id:path}",  # A caller names a session, so its id can hold a slash.
        "Read a session, with a page of its turns, oldest first.",
        handlers.get_session,
        replies.SessionWithTurns,
        inputs.SessionQuery,
    ),
    Operation(
        "GET",
        "/admin/audit",
        "List changes, newest first.",
        handlers.list_audit,
        replies.AuditList,
        inputs.AuditQuery,
    ),
    Operation("POST", "/admin/reload", "Reload this replica's config.", reload, replies.Reloaded),
    Operation("GET", "/admin/openapi.json", "Read this document.", get_openapi, replies.Document),
    Operation(
        "GET",
        "/v1/key",
        "Read the caller's own grants, spend and balance.",
        handlers.get_own_key,
        replies.OwnKey,
        inputs.OwnKeyQuery,
    ),
)
