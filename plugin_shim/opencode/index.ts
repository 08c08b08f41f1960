// What the hosts load.
import { isOn, NAME, neverThrowing, originOf } from "../link/basics.ts"
import { connect, RECALL } from "../link/connect.ts"
import { server } from "./first.ts"
import { setup } from "./second.ts"

// opencode 1.3 calls every export in name order, and stops at the default one: this name sorts first.
export const JevCompaction = server
export default { id: NAME, server, setup, connect, isOn, neverThrowing, originOf, RECALL }
