// jev-compaction for Pi: the file that Pi loads. Pi lists an extension by the name of this file's folder.
export { default } from "../index.ts"
