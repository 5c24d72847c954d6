import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { Metrics } from '../../src/runtime/metrics.js';
import { tempDir } from '../support/files.js';
import { CHART } from '../support/generated.js';
import { describeWithPrometheus, promtool } from '../support/prometheus.js';

const ALERTS = join(CHART, 'files/alerts.yaml');
const { rules } = parse(readFileSync(ALERTS, 'utf8')).groups[0];
const { panels, templating } = JSON.parse(readFileSync(join(CHART, 'files/dashboard.json'), 'utf8'));
const queries = panels.flatMap(({ targets }) => targets.map(({ expr }) => expr));
const clusterVariable = templating.list.find(({ name }) => name === 'cluster');

/** For each alert: a series, its values when all is well, and when it is not. */
const CASES = {
  DriftgateDown: ['driftgate_leader', '1+0x90', '0+0x90'],
  DriftgateNotRegistered: ['driftgate_registration_info{state="unproven"}', '1+0x5 stale', '1+0x90'],
  DriftgateNoBaseline: ['driftgate_baseline_missing', '0+0x90', '1+0x90'],
  DriftgateBaselineStale: ['driftgate_baseline_age_seconds', '30+0x90', '0+60x90'],
  DriftgateSourceConflict: ['driftgate_source_conflicts{source="shop"}', '_x75 2+0x15', '2+0x90'],
  DriftgateCertificateExpiring: ['driftgate_certificate_expiry_timestamp_seconds', '9000000+0x90', '86400+0x90'],
  DriftgateAuditLogFailing: ['driftgate_audit_write_errors_total', '3+0x90', '0+1x90'],
  DriftgateAuditEventsLost: ['driftgate_audit_lost_events_total', '3+0x90', '0+1x90'],
  DriftgateAnsweringLate: ['driftgate_late_answers_total{route="validate"}', '3+0x90', '0+1x90'],
  DriftgateRefusingReviews: ['driftgate_refused_reviews_total{cause="overload"}', '3+0x90', '0+1x90'],
  DriftgateDrift: ['driftgate_drifted_objects{cause="manual"}', '_x70 1+0x20', '1+0x90'],
  DriftgateAdmissionBypassed: ['driftgate_drifted_objects{cause="bypassed-admission"}', '1+0x5 stale', '_x79 1+0x9'],
  DriftgateSyncStuck: ['driftgate_drifted_objects{cause="pending-sync"}', '_x40 1+0x50', '1+0x90'],
  DriftgateFight: ['driftgate_fights', '0+0x90', '1+0x90'],
  DriftgateScanIncomplete: ['driftgate_scan_errors', '0+0x70 1+0x20', '1+0x90'],
  DriftgateNotificationsLost: ['driftgate_notifications_total{result="failed"}', '3+0x90', '0+1x90'],
  DriftgateRestoreFailing: ['driftgate_restores_total{result="failed"}', '3+0x90', '0+1x90'],
};

test('alerts and the dashboard use only metrics that the gate has', () => {
  const names = new Metrics({}).registry.getMetricsAsArray().map(({ name }) => name);
  const used = [...rules.map(({ expr }) => expr), ...queries, clusterVariable.query].join().match(/driftgate_\w+/g);
  expect(used.filter((name) => !names.includes(name.replace(/_bucket$/, '')))).toEqual([]);
});

describeWithPrometheus('promtool', () => {
  test('accepts the alerts and the queries of the dashboard', () => {
    const cwd = tempDir({
      rules: { groups: [{ name: 'a', rules: queries.map((expr, index) => ({ record: `q${index}`, expr })) }] },
    });
    expect(promtool(['check', 'rules', ALERTS, 'rules'], cwd).match(/SUCCESS/g)).toHaveLength(2);
  });

  test('every panel shows the chosen cluster, and all of them also where no series has that label', () => {
    const names = [...new Set(queries.join().match(/driftgate_\w+/g))];
    const cases = [
      ['', clusterVariable.allValue, 1],
      ['cluster="eu",', clusterVariable.allValue, 1],
      ['cluster="eu",', '(eu|us)', 1],
      ['cluster="eu",', 'us', 0],
    ];
    const tests = cases.map(([label, chosen, value]) => ({
      interval: '1m',
      input_series: names.flatMap((name) =>
        ['1', '+Inf'].map((le) => ({ series: `${name}{${label}le="${le}"}`, values: '0+1x10' })),
      ),
      promql_expr_test: queries.map((query) => ({
        expr: `count(${query.replaceAll('$cluster', chosen)}) or vector(0)`,
        eval_time: '10m',
        exp_samples: [{ labels: '{}', value }],
      })),
    }));
    expect(promtool(['test', 'rules', 'test'], tempDir({ test: { tests } }))).toContain('SUCCESS');
  });

  test.each([
    [{ webhook: 0, controller: 1 }, 0],
    [{ all: 1 }, 0],
    [{ controller: 1 }, 1],
    [{ webhook: 0 }, 1],
    [{}, 1],
  ])('with the roles and leaders %j, finds %i DriftgateDown', (leaders, fires) => {
    const input_series = Object.entries(leaders).flatMap(([role, leads]) => [
      { series: `driftgate_leader{pod="${role}"}`, values: `${leads}+0x20` },
      { series: `driftgate_role_info{pod="${role}",role="${role}"}`, values: '1+0x20' },
    ]);
    const expr = 'count(ALERTS{alertname="DriftgateDown",alertstate="firing"}) or vector(0)';
    const promql_expr_test = [{ expr, eval_time: '10m', exp_samples: [{ labels: '{}', value: fires }] }];
    const tests = [{ interval: '1m', input_series, promql_expr_test }];
    expect(promtool(['test', 'rules', 'test'], tempDir({ test: { rule_files: [ALERTS], tests } }))).toContain(
      'SUCCESS',
    );
  });

  test.each(Object.entries(CASES))('finds that %s fires on a fault, and only then', (name, [series, ...values]) => {
    const expr = `count(ALERTS{alertname="${name}",alertstate="firing"}) or vector(0)`;
    const tests = values.map((each, fires) => ({
      interval: '1m',
      input_series: [{ series, values: each }],
      promql_expr_test: [{ expr, eval_time: '80m', exp_samples: [{ labels: '{}', value: fires }] }],
    }));
    expect(promtool(['test', 'rules', 'test'], tempDir({ test: { rule_files: [ALERTS], tests } }))).toContain(
      'SUCCESS',
    );
  });
});
