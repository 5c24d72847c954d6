import type { Command } from 'commander';
import { addExample } from '../flags.js';
import { stopSignal } from '../signals.js';

export function demoCommand(program: Command): Command {
  const command = program
    .command('demo')
    .description('run a demo on a temporary local cluster')
    .option('--keep', 'keep the cluster running until Ctrl-C, and print its KUBECONFIG and the address of its page');
  addExample(command, 'driftgate demo --keep');
  return command.action(async ({ keep = false }: { keep?: boolean }) => {
    const signal = stopSignal();
    await (await import('../../demo/demo.js')).runDemo(keep, signal);
  });
}
