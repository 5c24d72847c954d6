import { formatMarkdown } from '../../scan/format/markdown.js';
import { formatText } from '../../scan/format/text.js';
import type { DiffFlags } from '../diff.js';
import { EXIT, printJson, printNote, wantsColour } from '../output.js';
import { withScan } from '../scanning.js';

export async function diff(names: readonly string[], flags: DiffFlags): Promise<void> {
  const report = await withScan(names, flags, async (scanned) => scanned.report);

  if (flags.output === 'json') printJson(report);
  else process.stdout.write(flags.output === 'markdown' ? formatMarkdown(report) : formatText(report, wantsColour()));
  // The reason for exit 2 must be seen even when stdout goes to a file.
  if (flags.output !== 'text' || !process.stdout.isTTY) for (const { message } of report.errors) printNote(message);
  if (report.summary.objects === 0 && flags.namespace && !flags.defaultNamespace) {
    printNote('-n only filters; manifests that name no namespace are in "default" unless --default-namespace is given');
  }
  process.exitCode = report.errors.length > 0 ? EXIT.error : report.findings.length > 0 ? EXIT.drift : EXIT.clean;
}
