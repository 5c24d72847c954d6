// One object, in a dialog over the current view, which so keeps its filters, its scroll position and its focus.
import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import type { Attribution, Finding } from '../drift/report.js';
import { describeObject } from '../kube/key.js';
import { displayed, displayedBeside } from '../output/html/page.js';
import type { HistoryEntry, ObjectDetail, ObjectRef } from '../ui/api.js';
import { formatPlace } from '../util/errors.js';
import { shorten } from '../util/text.js';
import { MatrixTable } from '../view/matrix.js';
import type { Tone } from '../view/model.js';
import { Badge, Facts, Problems, TextList } from '../view/parts.js';
import { CAUSE_WORDS, shortRevision, TOLERATED_WORDS } from '../view/words.js';
import { currentAddress, fresh, go, Link } from './address.js';
import { useAnswer } from './answer.js';
import { Command } from './command.js';
import { stateLabel } from './labels.js';
import { sinceOf } from './objects.js';
import { SideBySide } from './side-by-side.js';
import { Table } from './table.js';
import { Empty, Loaded, Section, Time } from './widgets.js';

const MAX_FIELDS = 200;
const MAX_HISTORY_VALUE = 200;
const TONES = new Map<string, Tone>([
  ['deny', 'bad'],
  ['drift', 'bad'],
  ['annotate', 'warn'],
  ['break-glass', 'info'],
]);

export function ObjectDialog({ cluster, id, children }: ObjectRef & { children: ComponentChildren }): VNode {
  const answer = useAnswer('api/object', { cluster, id });
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const element = dialog.current;
    element?.showModal();
    // Closing, unlike removing, gives the focus back to the link that opened it.
    return () => element?.close();
  }, []);
  const close = (): void => go({ ...currentAddress(), object: undefined, on: undefined });
  const row = answer.data?.row;
  return (
    <dialog ref={dialog} aria-labelledby="object-title" closedby="any" onCancel={close}>
      <header>
        <h1 id="object-title">{row ? describeObject(row.resource) : id}</h1>
        {row && <Badge {...stateLabel(row)} />}
        <button type="button" onClick={close} autofocus>
          Close
        </button>
      </header>
      <div class="sheet">
        <Loaded answer={answer}>{(detail) => <Detail {...detail} />}</Loaded>
      </div>
      {children}
    </dialog>
  );
}

function Detail(detail: ObjectDetail): VNode {
  const { row, summary, finding, source, lines, problem, windows, commands, violations, tolerated } = detail;
  const baseline = detail.baselineLabel.replace(/^./, (first) => first.toUpperCase());
  const { cluster, app } = row;
  return (
    <>
      <p class="lead">{summary}</p>
      {problem && <Problems texts={[problem]} tone="warn" />}
      {windows.map(({ resource, user, reason, until }) => (
        <p class="notice info">
          <b>Break-glass window</b> for {user} on {describeObject(resource)}, ends <Time time={until} />: {reason}
        </p>
      ))}
      <div class="card columns">
        <Facts
          facts={[
            ['Cluster', cluster],
            ['App', app && <Link to={fresh({ view: 'objects', cluster, app })}>{app}</Link>],
            ['Source', source && [source.location, shortRevision(source.revision)].filter(Boolean).join(' at ')],
            ['File', source?.file && <code>{formatPlace(source)}</code>],
            ['Rendered by', source?.renderedBy && <code>{source.renderedBy}</code>],
          ]}
        />
        <Facts
          facts={[
            ['Cause', row.cause && CAUSE_WORDS[row.cause]],
            ['User', row.user ?? (row.cause && row.cause !== 'pending-sync' && 'not known')],
            ['Tool', row.manager],
            ['Since', sinceOf(row)],
            ['Basis', row.basis],
          ]}
        />
      </div>
      {finding && <Fields finding={finding} baseline={baseline} />}
      {commands.length > 0 && (
        <Section title="Adopt or restore">
          {commands.map((command) => (
            <Command key={command.action} {...command} />
          ))}
        </Section>
      )}
      {lines.length > 0 && <SideBySide lines={lines} baseline={baseline} />}
      <TextList
        title="Guardrail violations"
        texts={violations.map(
          ({ path, value, requirement, guardrail, rule }) =>
            `${path}: ${displayed(value)} ${requirement} (${guardrail}: ${rule})`,
        )}
      />
      <TextList
        title="Not drift"
        texts={tolerated.map(({ path, reason, manager }) =>
          [path, TOLERATED_WORDS[reason] + (manager ? ` (${manager})` : '')].filter(Boolean).join(': '),
        )}
      />
      <History {...detail} />
    </>
  );
}

function Fields({ finding, baseline }: { finding: Finding; baseline: string }): VNode | null {
  const { changes } = finding;
  if (changes.length === 0) return null;
  const authorOf = ({ cause, user, manager }: Attribution): string =>
    [CAUSE_WORDS[cause], user, manager].filter(Boolean).join(', ');
  const fields = changes.slice(0, MAX_FIELDS).map((change) => ({
    path: change.path,
    note: [formatPlace(change), authorOf(change) !== authorOf(finding) && authorOf(change)].filter(Boolean).join(', '),
    values: [displayed(change.git), displayedBeside(change.live, change.git)],
  }));
  const title = changes.length > MAX_FIELDS ? `The first ${MAX_FIELDS} of ${changes.length} fields` : 'What differs';
  return (
    <MatrixTable title={title} subject="Field" columns={[baseline, 'Live']} rows={[{ name: '', cells: [], fields }]} />
  );
}

function History({ history, hasAuditLog }: ObjectDetail): VNode {
  return (
    <Section title="History">
      {history.length === 0 ? (
        <Empty title="Nothing is recorded" />
      ) : (
        <Table<HistoryEntry>
          label="History"
          rows={history}
          keyOf={(_, index) => index}
          columns={[
            {
              title: 'Event',
              kind: 'state',
              cell: ({ what }) => <Badge text={what} tone={TONES.get(what) ?? 'muted'} />,
            },
            { title: 'Change', kind: 'main', cell: (entry) => <Change {...entry} /> },
            { title: 'User', kind: 'wide', cell: ({ user }) => user },
            { title: 'When', kind: 'time', cell: ({ time }) => <Time time={time} /> },
          ]}
        />
      )}
      {!hasAuditLog && (
        <p class="aside">
          No audit log was given, so this has only what was seen since <code>driftgate ui</code> started.
        </p>
      )}
    </Section>
  );
}

function Change({ from, summary, reason, changes }: HistoryEntry): VNode {
  // The summary of a logged event has its first change already.
  const listed = from === 'audit-log' && changes.length === 1 ? [] : changes;
  const brief = (value: HistoryEntry['changes'][number]['to']): string => shorten(displayed(value), MAX_HISTORY_VALUE);
  return (
    <>
      {summary} {reason && <span class="aside">({reason})</span>}
      {listed.map((change) => (
        <small>
          <code>
            {change.path}: {brief(change.from)} → {brief(change.to)}
          </code>
        </small>
      ))}
    </>
  );
}
