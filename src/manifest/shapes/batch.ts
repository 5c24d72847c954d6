// batch/v1.
import { ifAbsent, listOf, optional, orDefault, type Shape, struct } from '../shape.js';
import { labelSelector, resource, templateMetadata } from './meta.js';
import { podTemplate } from './pod.js';

const jobFields: Record<string, Shape> = {
  selector: labelSelector,
  template: podTemplate,
  podFailurePolicy: optional({
    rules: listOf(optional({ onPodConditions: listOf(optional({ status: orDefault('True') })) })),
  }),
};

export const cronJob: Shape = resource({
  spec: struct({
    concurrencyPolicy: orDefault('Allow'),
    suspend: ifAbsent(false),
    successfulJobsHistoryLimit: ifAbsent(3),
    failedJobsHistoryLimit: ifAbsent(1),
    jobTemplate: struct({ metadata: templateMetadata, spec: struct(jobFields) }),
  }),
});
