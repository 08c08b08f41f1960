// jev-compaction for DeepSeek Harness, as its compaction engine: a subclass of the stock one that prunes first.
//
// The engine that the host has mounted is turned into that subclass, and no second one is mounted. So there is always
// exactly one, in every agent preset of the web profile too, and it stays the stock one if this file fails to load.
import type { Json } from "../../jev-compaction.ts"

export const name = "jev-compaction-backend"
export const inject = ["loader"]

const STOCK_RATIO = 0.8
const USUAL_SUMMARY_RATIO = 0.82

/** What the plugin announces before each step. `prune` says whether it freed enough to do without a summary. */
export type Offer = { engine: Json; summaryRatio?: number; prune: (agent: Json, signal: Json) => Promise<boolean> }

function configFor(stock: Json, summaryRatio?: number) {
  const thresholdRatio =
    summaryRatio ?? (stock.thresholdRatio === STOCK_RATIO ? USUAL_SUMMARY_RATIO : stock.thresholdRatio)
  return {
    ...stock,
    thresholdRatio,
    // The stock engine gives up if it is to keep as much as it may reach.
    retainRatio: stock.retainRatio >= thresholdRatio ? thresholdRatio / 5 : stock.retainRatio,
    // Pruning takes the first try after an overflow, and the summary must still get its own.
    maxOverflowRetries: stock.maxOverflowRetries && stock.maxOverflowRetries + 1,
  }
}

export async function apply(ctx: Json, config: Json) {
  if (Object.keys(config ?? {}).length)
    console.error(`${name}: Its config is ignored. Put it on the row jev-compaction.`)
  const { BasicCompactionEngine } = await ctx.loader.import("@deepseek-ai/dsh-compaction-basic")
  let prune: Offer["prune"]

  class JevCompactionEngine extends BasicCompactionEngine {
    /** The plugin has already pruned for this step, so only an overflow that the provider reports needs more. */
    async compactIfNeeded(agent: Json, trigger: string, signal: Json) {
      if (trigger === "context-overflow" && (await prune(agent, signal))) return null
      return super.compactIfNeeded(agent, trigger, signal)
    }
  }

  ctx.on("jev-compaction/engine", (offer: Offer) => {
    const { engine } = offer
    prune = offer.prune
    // An engine that another plugin has put in place is left as it is.
    if (Object.getPrototypeOf(engine) === BasicCompactionEngine.prototype) {
      const stock = engine.config
      ctx.effect(() => {
        Object.assign(Object.setPrototypeOf(engine, JevCompactionEngine.prototype), { stock })
        return () => Object.assign(Object.setPrototypeOf(engine, BasicCompactionEngine.prototype), { config: stock })
      })
    }
    if (engine instanceof JevCompactionEngine) engine.config = configFor(engine.stock, offer.summaryRatio)
  })
}
