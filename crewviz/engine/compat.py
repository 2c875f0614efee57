"""Every name that crewviz takes from CrewAI's internals, and what is lost on a version that lacks it.

Other modules import only what CrewAI documents, and reach the rest through a `Name` here. `check` is asked before
anything runs. To follow a name that has moved, add its new location.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from functools import cache

from crewviz.analysis import versions
from crewviz.analysis.versions import FLOWS, SUPPORTED
from crewviz.engine.features import FEATURES, RUNS, Feature, Name, Work
from crewviz.model.errors import EngineError
from crewviz.model.outline import CrewOutline

REMEDY = "Upgrade crewviz, or install the CrewAI version that its uv.lock names."


def check(work: Work, crew: CrewOutline | None = None) -> list[str]:
    """Return a note for each feature that this CrewAI lacks for the work. Raises `EngineError` if one is essential."""
    require(work, crew)
    return losses(work, crew)


def require(work: Work, crew: CrewOutline | None = None) -> None:
    """Raise `EngineError` if this CrewAI lacks a feature that the work cannot do without."""
    for feature in _lacking(work, crew, stopping=True):
        raise EngineError(f"{feature.complaint()} Nothing was run. {REMEDY}")


def losses(work: Work, crew: CrewOutline | None = None) -> list[str]:
    """Return a note for each feature that this CrewAI lacks, and that the work can go on without."""
    return [feature.complaint() for feature in _lacking(work, crew, stopping=False)]


def _lacking(work: Work, crew: CrewOutline | None, *, stopping: bool) -> Iterator[Feature]:
    """Yield the missing features that matter to this work and crew: the essential ones if `stopping`, else the rest."""
    wanted = (each for each in FEATURES if work in each.serves and (work in each.stops) == stopping)
    return (each for each in wanted if (not crew or each.matters(crew)) and each.is_lacking())


def _rehearsal_guard(what: str, matters: Callable[[CrewOutline], object] = lambda crew: True) -> Feature:
    """Declare a feature that keeps a rehearsal from doing `what`, and without which none may run."""
    return Feature(f"a rehearsal could not be kept from {what}", ("rehearse",), ("rehearse",), matters)


def _has_memory(crew: CrewOutline) -> bool:
    return crew.memory or any(agent.memory for agent in crew.agents)


def _has_knowledge(crew: CrewOutline) -> bool:
    return crew.knowledge or any(agent.knowledge for agent in crew.agents)


def _has_guardrails(crew: CrewOutline) -> bool:
    return any(function.kind == "guardrail" for task in crew.tasks for function in task.functions)


def _has_output_models(crew: CrewOutline) -> bool:
    return any(task.output_model for task in crew.tasks)


def _has_tools(crew: CrewOutline) -> bool:
    return any(task.tools for task in crew.tasks) or any(agent.tools for agent in crew.agents)


_EXECUTORS = ("crewai.agents.agent_executor:AgentExecutor", "crewai.experimental.agent_executor:AgentExecutor")
_INSTRUCTOR = "crewai.utilities.internal_instructor:InternalInstructor"
_BASE_AGENT = "crewai.agents.agent_builder.base_agent:BaseAgent"

# Reading a crew

_wiring = Feature("a crew's wiring cannot be read", ("graph", *RUNS), ("graph", *RUNS))
UNSET_CONTEXT = _wiring("crewai.utilities.constants:NOT_SPECIFIED", expected=versions.EMPTY_CONTEXT_ISOLATES)

_templates = Feature("placeholders and missing inputs may go unnoticed")
PLACEHOLDER_PATTERN = _templates("crewai.utilities.string_utils:_VARIABLE_PATTERN")
FILL_INPUTS = _templates("crewai:Crew._interpolate_inputs", expected=SUPPORTED)
AS_WRITTEN = {
    **{name: _templates(f"crewai:Task._original_{name}") for name in ("description", "expected_output", "output_file")},
    **{name: _templates(f"crewai:Agent._original_{name}") for name in ("role", "goal", "backstory")},
}

_function_list = Feature("guardrails may be missing from a task's list of functions")
GUARDRAIL = _function_list("crewai:Task._guardrail", "crewai:Task.guardrail")
GUARDRAILS = _function_list("crewai:Task._guardrails")

# Following a kickoff

_kickoffs = Feature("a kickoff cannot be followed", stops=RUNS)
GATHER_CONTEXT = _kickoffs("crewai:Crew._get_context", expected=SUPPORTED)
RUN_TASK = _kickoffs("crewai:Task._execute_core", expected=SUPPORTED)
CONVERSE = [_kickoffs(f"{_BASE_AGENT}.execute_task", expected=SUPPORTED), _kickoffs(f"{_BASE_AGENT}.aexecute_task")]
BASE_LLM = _kickoffs("crewai:BaseLLM", "crewai:LLM", expected=SUPPORTED)
CALL_MODEL = [
    _kickoffs("crewai:BaseLLM.call", "crewai:LLM.call", expected=SUPPORTED),
    _kickoffs("crewai:BaseLLM.acall"),
]
NOT_RETRIED = _kickoffs("crewai.hooks:HookAborted")

_async_kickoffs = Feature("the calls of an `akickoff` are not placed under their tasks", ("record",))
RUN_TASK_ASYNC = _async_kickoffs("crewai:Task._aexecute_core")

TASK_THREAD = Feature(
    "an exit inside an async task can leave the kickoff waiting",
    matters=lambda crew: any(t.is_async for t in crew.tasks),
)("crewai:Task._execute_task_async")
RESUME_POINT = Feature("a crew resumed from a checkpoint loses the edges from its finished tasks")(
    "crewai:Crew._get_execution_start_index"
)

_running = Feature("a crew that is running may go unnoticed", ("rehearse",))
IS_EXECUTING = _running(*(f"{executor}._is_executing" for executor in _EXECUTORS))

# Requests

_rewriting = Feature("requests are shown as they were before the provider's client rewrote them")
FORMAT_MESSAGES = _rewriting("crewai:BaseLLM._format_messages")
FORMAT_TOOLS = _rewriting("crewai:BaseLLM._convert_tools_for_interference")
LATE_HOOKS = Feature("a hook's edits to a call that no agent makes are not shown")(
    "crewai:BaseLLM._invoke_before_llm_call_hooks"
)
HOOK_RUNNERS = ("_invoke_before_llm_call_hooks", "_invoke_after_llm_call_hooks")
"""The methods by which a model runs the project's hooks. A trial's copy of the model has them do nothing."""
MODEL_FROM_SCHEMA = Feature("a trial sends an output model only to servers that speak OpenAI's protocol", ())(
    "crewai.utilities.pydantic_schema_utils:create_model_from_schema"
)
READ_TOOL_CALL = Feature("tool calls are shown as Python prints them")(
    "crewai.utilities.agent_utils:extract_tool_call_info"
)
TOOL_NAME = Feature("tools may not be recognised by their names")("crewai.utilities.string_utils:sanitize_tool_name")

ADD_USAGE = Name("crewai:BaseLLM._track_token_usage_internal")

_windows = Feature("a context window that CrewAI only assumes may be taken for a known one", ("load", *RUNS))
WINDOW_SHARE, DEFAULT_WINDOW, KNOWN_WINDOWS = (
    _windows(f"crewai.llms.context_window:{name}", f"crewai.llm:{name}")
    for name in ("CONTEXT_WINDOW_USAGE_RATIO", "DEFAULT_CONTEXT_WINDOW_SIZE", "LLM_CONTEXT_WINDOW_SIZES")
)

_instructor = Feature(
    "conversions to an output model cannot be followed", stops=("rehearse",), matters=_has_output_models
)
INSTRUCTOR_CALL = _instructor(f"{_INSTRUCTOR}.to_pydantic")
INSTRUCTOR_CLIENT = _instructor(f"{_INSTRUCTOR}._create_instructor_client")

# What a prompt is built from

_wording = Feature("some of CrewAI's own wording is shown as of unknown origin")
TRANSLATIONS = _wording("crewai.utilities.i18n:I18N", expected=SUPPORTED)
TEMPLATES = _wording("crewai.utilities.i18n:I18N._prompts")
JOIN_OUTPUTS = _wording("crewai.utilities.formatter:aggregate_raw_outputs_from_task_outputs", expected=SUPPORTED)

_additions = Feature("some of what CrewAI adds to a prompt is shown as of unknown origin")
ADD_SCHEMA = _additions("crewai.agent.utils:build_task_prompt_with_schema")
ADD_ADVICE = [_additions(f"crewai:Agent.{name}") for name in ("_use_trained_data", "_training_handler")]
KICKOFF_INPUTS = _additions("crewai:Crew._inputs")
PROMPT_BUILDER = _additions("crewai.utilities.prompts:Prompts")
SKILL_BLOCK = _additions("crewai.utilities.prompts:Prompts._build_skill_block")

# CrewAI's hidden calls

_planning = Feature(
    "planning calls may be filed under another purpose",
    matters=lambda crew: crew.planning or any(agent.planning for agent in crew.agents),
)
PLAN_CREW = _planning("crewai:Crew._handle_crew_planning")
PLAN_AGENT = _planning("crewai.utilities.reasoning_handler:AgentReasoning.handle_agent_reasoning")
REVIEW_STEP = _planning("crewai.agents.planner_observer:PlannerObserver.observe")
STEP_EXECUTOR = _planning(*(f"{executor}._step_executor" for executor in _EXECUTORS))

_conversions = Feature("conversion calls may be filed under another purpose", matters=_has_output_models)
CONVERT = [_conversions(f"crewai:Task.{name}") for name in ("_export_output", "_aexport_output")]
KNOWLEDGE_QUERY = Feature("knowledge calls may be filed under another purpose", matters=_has_knowledge)(
    "crewai:Agent._get_knowledge_search_query"
)
SEARCH_KNOWLEDGE = [Name(f"crewai.knowledge.knowledge:Knowledge.{name}") for name in ("query", "aquery")]

_memory = Feature("memory's records may not be traced to the tasks that saved them", matters=_has_memory)
MEMORY = _memory("crewai:Memory")
RECALL, EXTRACT_MEMORIES, REMEMBER_MANY = (
    _memory(f"crewai:Memory.{name}") for name in ("recall", "extract_memories", "remember_many")
)
SAVE_MEMORIES = _memory("crewai:Memory._encode_batch")
SCOPED_MEMORY = _memory("crewai.memory.memory_scope:MemoryScope._memory")
SCOPE_NAME = _memory("crewai.memory.utils:sanitize_scope_name")

# Choosing between an agent's models

_ROUTING = "crewai.agent.llm_routing"
_routing = Feature(
    "the choice between an agent's models can be neither followed nor kept free",
    stops=("rehearse",),
    matters=lambda crew: any(agent.other_models for agent in crew.agents),
)
PICK_MODEL, ROUTED_MODELS, USES_DECISIONS, DECIDING_MODELS, ASK_FOR_DECISION, POST_DECISION, JEV_CLIENT, ASK_JEV = (
    _routing(f"{_ROUTING}:{name}", expected=versions.MODEL_ROUTING)
    for name in (
        *("_pick", "llms_of", "_uses_decisions_api", "_served_by_decisions", "_ask_openai_decisions"),
        *("_post_decision", "_jev_client", "_ask_jev"),
    )
)
ROUTING_QUESTION = _routing(f"{_ROUTING}:_QUESTION", expected=versions.MODEL_ROUTING)
SYNC_CLIENT = Name("crewai.llms.providers.openai.completion:OpenAICompletion._get_sync_client")
DECISIONS_PROVIDER = "openai-decisions"

# The user's functions

_guardrails = Feature("guardrails can be neither followed nor held back", stops=("rehearse",), matters=_has_guardrails)
RUN_GUARDRAIL = _guardrails("crewai.task:process_guardrail")
GUARDRAIL_RESULT = _guardrails(
    "crewai.utilities.guardrail:GuardrailResult", "crewai.tasks.guardrail_result:GuardrailResult"
)
JUDGE = _guardrails("crewai:LLMGuardrail.__call__", "crewai.tasks.llm_guardrail:LLMGuardrail.__call__")
_guardrail_edits = Feature("a guardrail's change to an answer is not shown", matters=_has_guardrails)
APPLY_GUARDRAIL = [
    _guardrail_edits(f"crewai:Task.{name}") for name in ("_invoke_guardrail_function", "_ainvoke_guardrail_function")
]

# Keeping a rehearsal free

_side_effects = _rehearsal_guard("writing files, sending events or running your hooks")
_BUSES = ("crewai.events.event_bus:CrewAIEventsBus", "crewai.utilities.events.crewai_event_bus:CrewAIEventsBus")
EVENTS = [_side_effects(*(f"{bus}.{name}" for bus in _BUSES)) for name in ("emit", "aemit", "flush")]
LISTENER_CLASSES = [_side_effects(f"crewai.crew:{name}") for name in ("EventListener", "TraceCollectionListener")]
SENDS_TELEMETRY = _side_effects(
    *(
        f"crewai.telemetry.telemetry:Telemetry.{name}"
        for name in ("_should_execute_telemetry", "_safe_telemetry_operation")
    ),
    expected=SUPPORTED,
)
SAVE_FILE = _side_effects("crewai:Task._save_file", expected=SUPPORTED)
REPLAY_LOG = _side_effects("crewai:Crew._task_output_handler", expected=SUPPORTED)
RUN_HOOKS = _side_effects("crewai.hooks.dispatch:run_hooks")
CREW_MEMORY = _side_effects("crewai:Crew._memory")

_tools = _rehearsal_guard("running your tools, or changing their cache", _has_tools)
INVOKE_TOOL = [
    _tools(
        "crewai.tools.structured_tool:CrewStructuredTool.invoke",
        "langchain_core.tools:BaseTool.invoke",
        expected=SUPPORTED,
    ),
    _tools("crewai.tools.structured_tool:CrewStructuredTool.ainvoke"),
]
WRAPPED_TOOL = _tools("crewai.tools.structured_tool:CrewStructuredTool._original_tool")
CREW_CACHE = _tools("crewai:Crew._cache_handler")
CACHE = _tools("crewai.agents.cache.cache_handler:CacheHandler")
TOOLS_HANDLER = _tools("crewai.agents.tools_handler:ToolsHandler")

OFFLINE_MEMORY = Feature("memory was switched off, and what it adds to the prompts is missing", ())
EMBEDDER, MEMORY_STORE, SUBMIT_SAVE = (
    OFFLINE_MEMORY(f"crewai:Memory.{name}") for name in ("_embedder", "_storage", "_submit_save")
)
MEMORY_MODEL = OFFLINE_MEMORY("crewai:Memory._llm_instance")
SCOPE_INFO = OFFLINE_MEMORY("crewai.memory.types:ScopeInfo")
STORED_RECORD = OFFLINE_MEMORY("crewai.memory.types:MemoryRecord")
RECORD_METADATA = OFFLINE_MEMORY("crewai.memory.analyze:ExtractedMetadata")

OFFLINE_KNOWLEDGE = Feature("knowledge was switched off, and what it adds to the prompts is missing", ())
SET_KNOWLEDGE = OFFLINE_KNOWLEDGE("crewai:Agent.set_knowledge")
KNOWLEDGE_STORE_BASE = OFFLINE_KNOWLEDGE("crewai.knowledge.storage.base_knowledge_storage:BaseKnowledgeStorage")
DEFAULT_KNOWLEDGE_STORE = Name("crewai.rag.config.constants:DEFAULT_RAG_PROVIDER")
QDRANT_COLLECTION, CHROMA_COLLECTION = (
    Name(f"crewai.rag.{store}.utils:_sanitize_collection_name") for store in ("qdrant", "chromadb")
)

CURRENT_TASK = Name("crewai.context:get_current_task_id")
STOP_WORDS = Feature("scripted answers are not cut at a stop word", ("rehearse",))("crewai:BaseLLM._apply_stop_words")
PRINT = Feature("a rehearsal may print", ("rehearse",))(
    "crewai_core.printer:Printer.print", "crewai.utilities.printer:Printer.print"
)
RATE_LIMIT = Feature("`max_rpm` may slow a rehearsal", ("rehearse",))("crewai:Agent._rpm_controller")
REPLAY_ENCODER = Feature(
    "an output model that CrewAI cannot store goes unnoticed", ("rehearse",), matters=_has_output_models
)("crewai.utilities.crew_json_encoder:CrewJSONEncoder")

# Flows

_flows = Feature("a Flow cannot be followed", ("flow",), ("flow",))
KICK_OFF_FLOW = _flows("crewai:Flow.kickoff_async", expected=FLOWS)
RUN_STEP = _flows("crewai:Flow._execute_method", expected=FLOWS)
START_STEP = [_flows(f"crewai:Flow._execute_{kind}", expected=FLOWS) for kind in ("start_method", "single_listener")]
NEW_FLOW_STATE = _flows("crewai:Flow._create_initial_state", expected=FLOWS)
PERSIST_STATE = _flows("crewai.flow.persistence.decorators:PersistenceDecorator.persist_state", expected=FLOWS)
DEFINE_FLOW, FLOW_DEFINITION = _flows("crewai:Flow.flow_definition"), Name("crewai:Flow._definition")
DEFINITION_CLASS = _flows("crewai.flow.flow_definition:FlowDefinition")
FEEDBACK_PROVIDER = _flows("crewai:Flow._resolve_feedback_provider")
ASK_FOR_FEEDBACK = _flows("crewai:Flow._request_human_feedback")
SET_CURRENT_TASK, RESET_CURRENT_TASK = (_flows(f"crewai.context:{verb}_current_task_id") for verb in ("set", "reset"))
RESUME_FLOW = Name("crewai:Flow.resume_async")
AWAITS_FEEDBACK = Name("crewai.flow.async_feedback.types:HumanFeedbackPending")
AGENT_AWAITS_IN_A_LOOP = Name("crewai.agent.core:is_inside_event_loop")
FLOW_TRACE_LISTENER = Name(*(f"crewai.flow.{module}:TraceCollectionListener" for module in ("runtime", "flow")))
IS_INTERNAL_FLOW = Name("crewai:Flow.is_crewai_internal")
FLOW_RUN_COUNTS = Name("crewai:Flow._method_execution_counts")
OLD_STEP_RESULTS = Name("crewai:Flow._method_outputs")
FLOW_IS_RUNNING = Name("crewai:Flow._usage_aggregation_handler")
FLOW_STORES = [Name(f"crewai:Flow.{name}") for name in ("persistence", "_persistence")]
OLD_FLOW_TABLES = [Name(f"crewai:Flow.{name}") for name in ("_start_methods", "_listeners", "_routers")]
OLD_FEEDBACK = Name("crewai.flow.flow_wrappers:FlowMethod.__human_feedback_config__")


@cache
def steps_return_an_event() -> bool:
    """Return whether `RUN_STEP` gives the id of an event along with the step's result."""
    return "triggering_event_id" in inspect.signature(START_STEP[1].get()).parameters


# Loading a project

_harmless_load = Feature(
    "loading could not be kept from sending telemetry or opening your stores", ("load",), ("load",)
)
TELEMETRY_IS_OFF = _harmless_load("crewai.telemetry.telemetry:Telemetry._is_telemetry_disabled")
OPEN_MEMORY_STORE = _harmless_load("crewai:Memory.model_post_init")
OPEN_REPLAY_STORE = _harmless_load("crewai.utilities.task_output_storage_handler:KickoffTaskOutputsSQLiteStorage")

DEFERRED_EMBEDDING = Feature("a crew with knowledge or an embedder of its own may not load without a key", ("load",))
BUILD_EMBEDDER = [
    DEFERRED_EMBEDDING(f"crewai.rag.embeddings.factory:build_embedder_from_{source}") for source in ("dict", "provider")
]
TEXT_SOURCE = DEFERRED_EMBEDDING("crewai.knowledge.source.string_knowledge_source:StringKnowledgeSource")
KNOWLEDGE_SOURCE = DEFERRED_EMBEDDING("crewai.knowledge.source.base_knowledge_source:BaseKnowledgeSource")
KNOWLEDGE_STORE, KNOWLEDGE_CLIENT, OPEN_KNOWLEDGE_CLIENT = (
    DEFERRED_EMBEDDING(f"crewai.knowledge.storage.knowledge_storage:KnowledgeStorage{member}")
    for member in ("", "._client", "._get_client")
)

BASE_AGENT = Feature("an agent's old spellings are not adapted", ("load",))(_BASE_AGENT)
_other_starts = Feature("code that chats or runs a LiteAgent is stopped only at its first model call", ("load",))
START_CHAT = [_other_starts(f"crewai.utilities.crew_chat:{name}") for name in ("run_chat", "chat_loop")]
LITE_AGENT = _other_starts("crewai.lite_agent:LiteAgent")

_providers = Feature("a missing model's provider, or the key that it needs, may be misjudged", ("load",))
DEFAULT_MODEL = _providers("crewai.constants:DEFAULT_LLM_MODEL", "crewai.cli.constants:DEFAULT_LLM_MODEL")
GUESS_PROVIDER = _providers("crewai:LLM._infer_provider_from_model")
COMPATIBLE_PROVIDERS = _providers("crewai.llms.providers.openai_compatible.completion:OPENAI_COMPATIBLE_PROVIDERS")

_listeners = Feature("a project's event listeners stay registered after it is loaded", ("load",))
EVENT_BUS = _listeners("crewai.events:crewai_event_bus", "crewai.utilities.events.crewai_event_bus:crewai_event_bus")
HANDLER_TABLES = [_listeners(f"crewai.events:crewai_event_bus._{kind}_handlers") for kind in ("sync", "async")]
_forking = Feature("a fork may wait half a minute for events that its parent was handling", ())
PENDING_EVENTS, EVENT_THREADS_STARTED = (
    _forking(f"crewai.events:crewai_event_bus.{name}") for name in ("_pending_futures", "_executor_initialized")
)
HOOK_POINTS, HOOKS_AT = _listeners("crewai.hooks:InterceptionPoint"), _listeners("crewai.hooks:get_hooks")
ADD_HOOK, REMOVE_HOOK = _listeners("crewai.hooks:register_hook"), _listeners("crewai.hooks:unregister_hook")
FLOW_STATE = Feature("a Flow's state gets no stand-ins", ("load",))("crewai:Flow._state")
INITIALISE_CREW_CLASS = Feature("a mistake in a YAML file is reported without its line", ("load",))(
    "crewai.project.crew_base:CrewBaseMeta._initialize_crew_instance"
)

JSON_PROJECTS = Feature("a crew.jsonc project cannot be opened", ())
LOAD_JSON_CREW = JSON_PROJECTS("crewai.project.crew_loader:load_crew")
JSON_ERROR, READ_JSONC, RESOLVE_TOOLS, JSONC_AS_JSON = (
    JSON_PROJECTS(f"crewai.project.json_loader:{name}")
    for name in ("JSONProjectError", "load_jsonc_file", "_resolve_tools", "strip_jsonc_comments")
)

AGENT_PROJECTS = Feature("a project of one agent cannot be opened", ())
LOAD_AGENT_PROJECT = AGENT_PROJECTS("crewai.project.agent_project:load_agent_project")

# Only some versions have these. On the others there is nothing to follow or to stop.

KICKOFF_EXECUTOR = Name("crewai:Agent._kickoff_executor")
SAVE_ARTIFACT = Name("crewai:Task._save_artifact")
PREVIEW_ID = Name("crewai.utilities.tool_result_artifacts:token_urlsafe")
COUNT_INPUT = Name("crewai:BaseLLM.get_input_tokens_count")
IS_RETRYING = Name("crewai.llms.retry:_active_llm_rate_limit_retry")
DATE_BLOCK = Name("crewai.utilities.prompts:Prompts._build_date_block")
CONVERT_FINAL_ANSWER = Name(f"{_EXECUTORS[0]}._structured_final_answer")
MEMORY_POOL = Name("crewai.memory.encoding_flow:ThreadPoolExecutor")
MODEL_CATALOGUE = Name("crewai.llms.context_window:_CATALOG")
CATALOGUE_WINDOW = Name("crewai.llms.context_window:catalog_context_window")
WORDING_FUNCTIONS = [
    Name(home)
    for home in (
        "crewai:Task.prompt",
        "crewai.agent.core:_task_request",
        *(f"{_ROUTING}:{name}" for name in ("_pick", "_view", "_QUESTION", "_LIGHTEST", "_HEAVIER")),
        "crewai.utilities.input_files:describe_input_files",
        "crewai:Agent._retrieve_memory_context",
        "crewai:Agent._use_trained_data",
        "crewai:Agent._training_handler",
        "crewai.agents.agent_builder.base_agent_executor:BaseAgentExecutor._save_to_memory",
        "crewai.llms.providers.openai.completion:OpenAICompletion._format_messages",
        "crewai.tasks.llm_guardrail:LLMGuardrail._validate_output",
        "crewai.tools.memory_tools:RecallMemoryTool._run",
        "crewai.utilities.planning_handler:CrewPlanner._create_planner_task",
        "crewai.utilities.planning_handler:CrewPlanner._create_tasks_summary",
        "crewai.utilities.reasoning_handler:AgentReasoning._format_available_tools",
    )
] + [Name(*(f"{executor}._synthesize_final_answer_from_todos" for executor in _EXECUTORS))]
"""Functions with string constants of their own for prompts, outside the translation file, and such constants."""

# The providers' clients, which are there only if a model uses them. A rehearsal notes a request that it did not see.

_OPENAI = "crewai.llms.providers.openai.completion:OpenAICompletion"
REWRITING_CLIENTS = [f"crewai.llms.providers.{name}.completion" for name in ("anthropic", "bedrock", "gemini")]
API_IN_USE, CLIENT, LAST_RESPONSE = (
    Name(f"{_OPENAI}.{name}") for name in ("_effective_api", "_client", "_last_response_id")
)
CACHE_MARK = "cache_breakpoint"
SEND_HTTP = [Name(f"{package}:{kind}Client.send") for package in ("httpx", "httpx2") for kind in ("", "Async")]
SEND_WITH_REQUESTS = Name("requests:Session.send")
HTTP_CLIENTS = ("httpx", "httpx2", "requests", "botocore.client")
INTERCEPTED_HTTP = [Name("httpx:HTTPTransport.handle_request"), Name("httpx:AsyncHTTPTransport.handle_async_request")]
BUILD_GEMINI_REQUEST = Name("google.genai._api_client:BaseApiClient._build_request")
CALL_AWS = [Name("botocore.client:BaseClient._make_api_call"), Name("aiobotocore.client:AioBaseClient._make_api_call")]
LITELLM_COMPLETION = Name("litellm:completion")
LITELLM_LOGGERS = Name("litellm.litellm_core_utils.litellm_logging:Logging.pre_call")
VERTEX_SIGN_IN = Name("litellm.llms.vertex_ai.vertex_llm_base:VertexBase._ensure_access_token")

# Only older versions have these.

_OLD_EXECUTOR = "crewai.agents.crew_agent_executor:CrewAgentExecutor"
OLD_FORMAT_MESSAGES = Name("crewai:LLM._format_messages_for_provider", only=versions.BEFORE_CURRENT)
OLD_CONVERSATION = [Name(f"{_OLD_EXECUTOR}.{name}", only=versions.OLD_EXECUTOR) for name in ("invoke", "ainvoke")]
OLD_EVALUATION = Name(f"{_OLD_EXECUTOR}._create_long_term_memory", only=versions.OLD_EXECUTOR)
OLD_RECALL = Name(
    "crewai.memory.contextual.contextual_memory:ContextualMemory.build_context_for_task", only=versions.OLD_EXECUTOR
)
OLD_MEMORIES = [
    Name(f"crewai:Crew.{prefix}{kind}_memory", only=versions.OLD_EXECUTOR)
    for kind in ("short_term", "long_term", "entity", "external", "user")
    for prefix in ("_", "")
]
OLD_HOOK_LISTS = [
    Name(f"crewai.hooks.{kind}_hooks:_{when}_{kind}_call_hooks", only=versions.BEFORE_CURRENT)
    for kind in ("llm", "tool")
    for when in ("before", "after")
]
OLD_HANDLER_TABLE = Name(
    "crewai.events:crewai_event_bus._handlers",
    "crewai.utilities.events.crewai_event_bus:crewai_event_bus._handlers",
    only=versions.ONE_TABLE_OF_LISTENERS,
)
OLD_STORE_CALLS = [
    Name(f"{store}.{name}", only=versions.OLD_EXECUTOR)
    for store in (
        "crewai.memory.storage.rag_storage:RAGStorage",
        "crewai.knowledge.storage.knowledge_storage:KnowledgeStorage",
    )
    for name in ("__init__", "initialize_knowledge_storage", "save")
]
"""These open Chroma or call an embedder, as soon as a crew is constructed."""
ANSWER_MARKER = "Final Answer:"

# These exist only on objects, so they cannot be checked beforehand. Each use has a default.

DECORATED_METHOD = Name("crewai.project.wrappers:DecoratedMethod._meth")
CREW_CLASS_METHODS = Name("crewai.project.crew_base:CrewBaseMeta._all_methods")
STORE_FOLDER = Name("crewai.memory.storage.lancedb_storage:LanceDBStorage._path")
MCP_TOOLS_METHOD = "get_mcp_tools"
BOUND_HOOK = "callback_wrapper.<locals>.bound_callback"

# The modules of CrewAI's own tools, which only move text about inside it.

MEMORY_TOOLS, AGENT_TOOLS, SKILL_TOOLS = "crewai.tools.memory_tools", "crewai.tools.agent_tools.", "crewai.skills."
KNOWLEDGE_TOOLS = "crewai.tools.knowledge_tools"
COWORKER_TOOLS = (f"{AGENT_TOOLS}delegate_work_tool", f"{AGENT_TOOLS}ask_question_tool")
