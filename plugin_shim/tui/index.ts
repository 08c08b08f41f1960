// jev-compaction for opencode's terminal. opencode 2.x finds `tui.tsx` only beside a server plugin, and this is it.
// It has nothing to do, since the pruning is done by `jev-compaction.ts`.
export default { id: "jev-compaction-panel", setup() {} }
