// Preact's own types would make `document` and `window` legal in all of the server's code, so tsconfig.json points
// the server at these. src/page/tsconfig.json checks the same components against the real types.
export interface VNode {
  props: object;
}
export type ComponentChildren = unknown;
export const options: { vnode?(vnode: VNode): void };
export function renderToString(vnode: VNode): string;

export namespace JSX {
  export type Element = VNode;
  export type ElementType = string | ((props: never) => unknown);
  export interface IntrinsicElements {
    [tag: string]: object;
  }
  export interface IntrinsicAttributes {
    key?: string | number;
  }
  export interface ElementChildrenAttribute {
    children: unknown;
  }
}
