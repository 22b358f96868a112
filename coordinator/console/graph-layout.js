// Places a directed graph's nodes in columns, so that edges run from left to right.

/**
 * A node, or the room that a long edge takes in a column that it crosses.
 * @typedef {{height: number, column: number, y: number, before: Slot[], after: Slot[]}} Slot
 */

const ROW_GAP = 18;
const SWEEPS = 4;

/**
 * `y` is a slot's middle. An edge's route has the slots that it passes, its ends included. Edges
 * that close a cycle are left out of the placing, and so run against the others.
 * @param {{id: string, height: number}[]} nodes
 * @param {{from: string, to: string}[]} edges Both ends of each must be among the nodes.
 */
export function layOut(nodes, edges) {
  const indexes = new Map(nodes.map(({ id }, at) => [id, at]));
  const pairs = edges.map(({ from, to }) => [indexes.get(from) ?? 0, indexes.get(to) ?? 0]);
  const { order, columns } = rank(nodes.length, pairs);
  const slots = nodes.map(({ height }, at) => slotOf(height, columns[at]));
  const routes = pairs.map(([from, to]) => connect(slots[from], slots[to]));

  const placed = new Set(order.map((at) => slots[at]));
  let top = 0;
  for (const part of connectedParts(placed)) top = arrange(part, top) + ROW_GAP;
  return { slots, routes, height: Math.max(0, top - ROW_GAP) };
}

/**
 * @param {number} height
 * @param {number} column
 * @returns {Slot}
 */
function slotOf(height, column) {
  return { height, column, y: 0, before: [], after: [] };
}

/**
 * @param {number} length
 * @param {number[][]} pairs
 */
function rank(length, pairs) {
  const sources = Array.from({ length }, () => /** @type {number[]} */ ([]));
  for (const [from, to] of pairs) sources[to].push(from);
  /** @type {number[]} Each node after its sources, but for those of a cycle. */
  const order = [];
  const seen = new Set();
  /** @param {number} node */
  function visit(node) {
    if (seen.has(node)) return;
    seen.add(node);
    sources[node].forEach(visit);
    order.push(node);
  }
  for (const node of sources.keys()) visit(node);

  const forward = pairs.filter(([from, to]) => order.indexOf(from) < order.indexOf(to));
  const columns = sources.map(() => 0);
  for (const node of order) {
    const earlier = forward.filter(([, to]) => to === node).map(([from]) => columns[from]);
    columns[node] = Math.max(-1, ...earlier) + 1;
  }
  // Each then moves up to the first node that it feeds, which keeps edges short.
  for (const node of order.toReversed()) {
    const later = forward.filter(([from]) => from === node).map(([, to]) => columns[to]);
    if (later.length > 0) columns[node] = Math.min(...later) - 1;
  }
  return { order, columns };
}

/**
 * @param {Slot} from
 * @param {Slot} to
 */
function connect(from, to) {
  const route = [from];
  if (from.column >= to.column) return [from, to];
  for (let column = from.column + 1; column <= to.column; column++) {
    const [last, next] = [route[route.length - 1], column < to.column ? slotOf(0, column) : to];
    last.after.push(next);
    next.before.push(last);
    route.push(next);
  }
  return route;
}

/** @param {Set<Slot>} unplaced It is emptied. */
function* connectedParts(unplaced) {
  for (const first of unplaced) {
    const part = new Set([first]);
    for (const slot of part) {
      unplaced.delete(slot);
      for (const neighbour of [...slot.after, ...slot.before]) part.add(neighbour);
    }
    yield [...part];
  }
}

/**
 * Moves each slot towards its neighbours, column by column, and gives the part's bottom.
 * @param {Slot[]} part
 * @param {number} top
 */
function arrange(part, top) {
  const length = Math.max(...part.map(({ column }) => column)) + 1;
  const columns = Array.from({ length }, (_, at) => part.filter(({ column }) => column === at));
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    for (const column of columns.toReversed()) settle(column, "after");
    for (const column of columns) settle(column, "before");
  }
  const shift = top - Math.min(...part.map(({ y, height }) => y - height / 2));
  for (const slot of part) slot.y += shift;
  return Math.max(...part.map(({ y, height }) => y + height / 2));
}

/**
 * @param {Slot[]} column
 * @param {"before" | "after"} side
 */
function settle(column, side) {
  /** @param {number[]} values */
  const mean = (values) => values.reduce((a, b) => a + b, 0) / values.length;
  for (const slot of column) {
    if (slot[side].length > 0) slot.y = mean(slot[side].map(({ y }) => y));
  }
  column.sort((a, b) => a.y - b.y);
  // Slots that would overlap form a block, which is centred on where they want to be.
  /** @type {number[][]} For each slot of a block, where it wants the column's top. */
  const blocks = [];
  let used = 0;
  const offsets = column.map(({ y, height }) => {
    const offset = used + height / 2;
    used += height + ROW_GAP;
    let block = [y - offset];
    while (blocks.length > 0 && mean(blocks[blocks.length - 1]) > mean(block)) {
      block = [...(blocks.pop() ?? []), ...block];
    }
    blocks.push(block);
    return offset;
  });
  const tops = blocks.flatMap((block) => block.fill(mean(block)));
  for (const [at, slot] of column.entries()) slot.y = tops[at] + offsets[at];
}
