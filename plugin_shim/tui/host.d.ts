// opencode supplies these modules when it loads the panel. Only what we use of them is declared.
declare module "solid-js" {
  export function createSignal<T>(): [() => T | undefined, (value: T) => void]
  export function createSignal<T>(first: T): [() => T, (change: (old: T) => T) => void]
  export function createMemo<T>(compute: () => T): () => T
  export function createEffect(effect: () => void): void
  export function on(source: () => unknown, effect: () => void): () => void
  export function onCleanup(cleanUp: () => void): void
  export function For<T>(props: { each?: T[]; children: (item: T) => unknown }): unknown
  export function Show(props: { when: unknown; children: unknown }): unknown
}

declare module "@opentui/solid" {
  export function useTerminalDimensions(): () => { width: number; height: number }
}

declare module "@opentui/solid/jsx-runtime" {
  export namespace JSX {
    type Element = unknown
    type ElementChildrenAttribute = { children: unknown }
    type IntrinsicElements = Record<"box" | "scrollbox" | "text" | "b", Record<string, unknown>>
  }
}
