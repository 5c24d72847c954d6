// The parts of an HTML page that cover Terraform and Pulumi.
import type { AttributeChange, Infrastructure, InfrastructureFinding } from '../../infrastructure/report.js';
import { groupBy } from '../../util/collections.js';
import { describeAddress, describeInfrastructureSource, describeResourceStatus } from '../infrastructure.js';
import { displayed, displayedBeside, type FieldRow, type Label, type ObjectRow, type Page } from './page.js';

const SUBJECT = 'Resource and attribute';

export function infrastructureCounts(infrastructure: Infrastructure | undefined): Page['counts'] {
  if (!infrastructure) return [];
  const { inSync, drifted, missing, unchecked, pending } = infrastructure.summary;
  return [
    [inSync, 'resources in sync', 'good'],
    [drifted, 'resources drifted', 'bad'],
    [missing, 'resources missing', 'bad'],
    [pending, 'not yet applied', 'warn'],
    [unchecked, 'resources not checked', 'warn'],
  ];
}

export function infrastructureFacts(infrastructure: Infrastructure | undefined): Page['facts'] {
  return (infrastructure?.sources ?? []).map((source) => ['Infrastructure', describeInfrastructureSource(source)]);
}

/** `phases` has one check for a diff, and two for a verdict. */
export function infrastructureMatrices(
  phases: readonly [title: string, Infrastructure | undefined][],
): Page['matrices'] {
  const found = phases.flatMap(([, check], phase) => (check?.findings ?? []).map((finding) => ({ finding, phase })));
  const rowsOf = (isPending: boolean): ObjectRow[] => {
    const selected = found.filter(({ finding }) => (finding.status === 'pending') === isPending);
    const byResource = groupBy(selected, ({ finding }) => `${finding.source}\n${describeAddress(finding)}`);
    return Array.from(byResource.values(), (group) => {
      const [{ finding: first }] = group;
      const cells = phases.map(([, check], index): Cell => {
        const isComplete = check?.sources.some(
          (source) => source.location === first.source && source.complete && (source.coversPending || !isPending),
        );
        return group.find(({ phase }) => phase === index)?.finding ?? (isComplete ? 'in sync' : 'not known');
      });
      return rowOf(first, cells);
    });
  };
  const titles = phases.map(([title]) => title);
  return [
    { title: 'Infrastructure drift', subject: SUBJECT, columns: ['State', ...titles], rows: rowsOf(false) },
    {
      title: 'Infrastructure changes that are not yet applied',
      subject: SUBJECT,
      columns: ['State', ...titles.map((title) => (phases.length > 1 ? `Code, ${title.toLowerCase()}` : 'Code'))],
      rows: rowsOf(true),
    },
  ];
}

type Cell = InfrastructureFinding | 'in sync' | 'not known';

function rowOf(first: InfrastructureFinding, cells: readonly Cell[]): ObjectRow {
  const changes = cells.map((cell) => (typeof cell === 'string' ? [] : cell.changes));
  const byPath = changes.map((list) => groupBy(list, ({ path }) => path));
  const fields = Array.from(
    groupBy(changes.flat(), ({ path }) => path),
    ([path, [{ before }]]): FieldRow => {
      const shown = ({ before, after }: AttributeChange): string => displayedBeside(after, before);
      const values = cells.map(
        (cell, index) =>
          byPath[index]?.get(path)?.map(shown).join('\n') ?? (cell === 'in sync' ? displayed(before) : ''),
      );
      return { path, values: [displayed(before), ...values] };
    },
  );
  const unknown = first.knownAfterApply ? `; known after apply: ${first.knownAfterApply.join(', ')}` : '';
  return {
    name: describeAddress(first),
    note: describeResourceStatus(first) + unknown,
    cells: [{ text: first.action === 'create' ? 'absent' : 'recorded', tone: 'muted' }, ...cells.map(labelOf)],
    fields,
  };
}

function labelOf(cell: Cell): Label {
  if (typeof cell === 'string') return { text: cell, tone: cell === 'in sync' ? 'good' : 'warn' };
  return cell.action ? { text: `to ${cell.action}`, tone: 'warn' } : { text: cell.status, tone: 'bad' };
}
