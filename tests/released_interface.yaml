# The released interface, which test_released_interface.py holds. Add to it at a release; take nothing out.

# `name` can be read, `name(...)` can be called so, and `name = value` can be set and starts with that value.
members:
  crewviz:
    - Call(task, purpose, model, envelopes, segments, reply='', output_tokens=0, usage=None, agent='', error=None)
    - Comparison(before, after, price=None)
    - CostReport(tasks, crew, total, naive, runs_per_day, near_window, unpriced, basis, notes)
    - CrewvizError
    - Delegate(coworker, task, context='', answer=None)
    - EngineError
    - Finding(code, severity, task, message, fix, related=())
    - Forecast(sizes, plan, outline, before=None)
    - InputError
    - Leak(source_run, target_run, text, route, task, origin, place, source_excerpt, target_excerpt, message, fix)
    - LoadError
    - LoadedCrew(crew, inputs, notes, path)
    - Price(input, output, cached=None)
    - Run(trace, *, result=None, live_tasks=())
    - PriceTier
    - Trail
    - RunFailed(message, run=None)
    - RunFileError
    - ScriptedLLM(outputs=None, *, output_tokens=500, model='scripted', function_calling=True, context_window=128000)
    - Segment(kind, source, label, text, tokens, message, resent=False)
    - ToolCall(name, arguments={}, result=200)
    - build_graph(crew, *, name=None, python=None)
    - check(crew_or_run, inputs=None, **rehearsal_options)
    - compare(before, after, *, price=None)
    - explore(crew_or_run, inputs=None, **rehearsal_options)
    - explore_chain(*, tasks=8, base_tokens=800, output_tokens=500, summary_after=4, summary_tokens=200,
      price=Price(input=3, output=15, cached=None), runs_per_day=50)
    - find_leaks(runs)
    - forecast_chain(base_tokens, output_tokens, *, context='all_prior', summary_after=None)
    - load_crew(path, name=None)
    - load_run(path)
    - quiz(crew_or_run, inputs=None, **rehearsal_options)
    - record(crew, inputs=None, *, on_update=None)
    - recording()
    - rehearse(crew, inputs=None, *, outputs=None, output_tokens=500, run_callbacks=False, run_tools=False,
      memory_from=None, name=None, python=None, tool_calls=0, tool_result_tokens=200, routes=None, max_visits=3)
    - to_mermaid(crew_or_run_or_graph)
    - __version__
  crewviz.course:
    - exercise(name)
    - new_folder()
    - offline_embedder(texts)
    - quiz_last_first
    - recorded_run()
    - runs_by_version()
    - show_prompt(call)
    - start()
  Run:
    - inputs
    - tasks
    - calls
    - graph
    - status
    - error
    - notes
    - input_tokens
    - output_tokens
    - result
    - id
    - started
    - crewai_version
    - steps
    - follow(text)
    - task(task)
    - cost(price=None)
    - cost_report(price=None, *, runs_per_day=None)
    - what_if(*, context=None, output_tokens=None, summary_after=None, tool_calls=None, tool_result_tokens=None)
    - to_records()
    - save(path)
    - figure(kind='flow', *, lens='all', width=960, price=None)
    - to_html(path, price=None, *, include_text=True)
  "Run.tasks[0]": [name, status, output, calls, typed_output, recalls, error, first_prompt, input_tokens,
    output_tokens, step]
  Trail: [text, told, said, origins, mentions]
  "Trail.mentions[0]": [task, call, kind, source, excerpt]
  "Run.tasks[0].recalls[0]": [record, score]
  "Run.to_records()[0]": [task, task_name, call, purpose, model, message, kind, source, label, resent, tokens, text]
  Run.graph node: [name, agent, context_mode, async_execution, conditional, output_model, memory, callbacks, guardrails,
    outside, status, input_tokens, output_tokens]
  Run.graph edge: [kind, order, tokens]
  build_graph() node: [name, agent, context_mode, async_execution, conditional, output_model, memory, callbacks,
    guardrails, outside]
  build_graph() edge: [kind, order]
  Call: [task, purpose, model, envelopes, segments, reply, output_tokens, usage, agent, error, messages, input_tokens,
    started, seconds, provider, service_tier, cache_breakpoints]
  Call.usage: [input_tokens, output_tokens, cached_tokens, cache_write_tokens, reasoning_tokens]
  Segment: [kind, source, label, text, tokens, message, resent, part, via]
  Forecast:
    - tasks
    - input_tokens
    - output_tokens
    - notes
    - cost(price=None)
    - cost_report(price=None, *, runs_per_day=None)
    - to_code(language='python')
  "Forecast.tasks[0]": [name, original, calls, prompt_tokens, context, answer_tokens, passed_tokens, skipped, rewritten,
    finished, input_tokens, output_tokens, context_tokens]
  Comparison:
    - tasks
    - edges_added
    - edges_removed
    - input_change
    - cost_change
    - prompt_diff(task)
    - before
    - after
  "Comparison.tasks[0]": [name, before, after, input_change]
  "Comparison.tasks[0].before": [position, status, input_tokens, output_tokens, cost]
  "Comparison.edges_removed[0]": [source, target, kind, tokens, source_name, target_name]
  CostReport: [tasks, crew, total, naive, runs_per_day, near_window, unpriced, basis, notes, per_run, per_month,
    naive_per_month, input_ratio, token_ratio]
  CostReport.total: [name, input_tokens, output_tokens, cached_tokens, cost, models]
  "CostReport.near_window[0]": [task, model, tokens, window, share]
  check(): [not_checked, run_error]
  "check().not_checked[0]": [code, reason]
  Finding: [code, severity, task, message, fix, related, change]
  Leak: [source_run, target_run, text, route, task, origin, place, source_excerpt, target_excerpt, message, fix]
  LoadedCrew: [crew, inputs, notes, path]
  Price: [input, output, cached]
  ScriptedLLM:
    - call(*args, **kwargs)
    - acall(*args, **kwargs)
    - supports_function_calling()
    - get_context_window_size()
    - get_input_tokens_count(messages, *args, **kwargs)
  ToolCall: [name, arguments, result]
  Delegate: [coworker, task, context, answer]
  RunFailed: [run]
  explore():
    - lens = 'all'
    - step = None
    - presenting = False
    - runs_per_day = 50
    - price = None
    - run
    - follow = ''
    - record()
    - to_html(path, *, include_text=True)
  explore_chain():
    - tasks = 8
    - base_tokens = 800
    - output_tokens = 500
    - summary_after = 4
    - summary_tokens = 200
    - runs_per_day = 50
    - price = Price(input=3, output=15, cached=None)
  quiz():
    - presenting = False
    - run
  course.exercise():
    - name
    - check(answer)
    - hint()
    - solution()
  course.exercise().check(): [status, message, texts, figure]
  course.exercise().hint(): [markdown]
  course.show_prompt(): [call]

ancestors:
  CrewvizError: [Exception]
  EngineError: [CrewvizError, Exception]
  InputError: [CrewvizError, ValueError, Exception]
  LoadError: [CrewvizError, Exception]
  RunFailed: [CrewvizError, Exception]
  RunFileError: [CrewvizError, Exception]
  ScriptedLLM: [BaseLLM]

exercises: [keep-a-secret, make-a-chain, fan-out-and-in, slim-the-schema, a-memory-each, hide-the-card, stop-the-myth,
  meet-the-budget, separate-the-bills, interpolate, context-rule, kickoff-loop, mend-the-project, trim-the-search,
  brief-the-rewrite]

# A flag with no `values` is a switch.
every command: &shared
  --help: {}
  -h: {short_for: --help}
  --quiet: {}
  -q: {short_for: --quiet}
  --traceback: {}
  --crew: {values: 1}
  --input: {values: 1, repeats: true}
  --answer: {values: 1, repeats: true}
  --answer-tokens: {values: 1, repeats: true}
  --output-tokens: {values: 1}
  --run-callbacks: {}
  --run-tools: {}
  --python: {values: 1}
  --route: {values: 1, repeats: true}
  --max-visits: {values: 1}
  --tool-calls: {values: 1, repeats: true}
  --tool-result-tokens: {values: 1, repeats: true}

commands:
  crewviz:
    --help: {}
    -h: {short_for: --help}
    --version: {}
    COMMAND: {position: 1, values: A..., required: true, choices: [report, graph, check, diff, lab, record, site]}
  report:
    <<: *shared
    PATH: {position: 1, values: 1, required: true}
    --output: {values: 1, default: report.html}
    -o: {short_for: --output}
    --no-text: {}
    --price: {values: 1, repeats: true}
    --save: {values: 1}
  graph:
    <<: *shared
    PATH: {position: 1, values: 1, required: true}
    --format: {values: 1, choices: [table, json, mermaid], default: table}
    --rehearse: {}
    --save: {values: 1}
  check:
    <<: *shared
    PATH: {position: 1, values: 1, required: true}
    --format: {values: 1, choices: [text, json], default: text}
    --max-input-tokens: {values: 1}
    --max-cost: {values: 1}
    --price: {values: 1, repeats: true}
    --ignore: {values: 1, repeats: true}
    --all: {}
    --save: {values: 1}
  diff:
    <<: *shared
    BEFORE: {position: 1, values: 1, required: true}
    AFTER: {position: 2, values: 1, required: true}
    --format: {values: 1, choices: [text, markdown, json], default: text}
    --price: {values: 1, repeats: true}
  site:
    NOTEBOOK: {position: 1, values: '*'}
    --output: {values: 1, default: site}
    -o: {short_for: --output}
    --title: {values: 1}
  record:
    COMMAND: {position: 1, values: '...', required: true}
    --output: {values: 1, default: runs}
    -o: {short_for: --output}
    --quiet: {}
  lab:
    <<: *shared
    PATH: {position: 1, values: '?'}
    --dir: {values: 1}
    --port: {values: 1}
    --no-browser: {}
