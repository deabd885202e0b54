// @ts-check
// The goal, tasks, grants, mode and pending requests as they stood after one event.

const ITEMS_PER_STEP = 50;
const MAX_INDENT = 6;

/**
 * The items of one section after the event `sequence`.
 * @param {StateChange[]} changes That section's changes.
 * @param {number} sequence
 */
function itemsAt(changes, sequence) {
  /** @type {Map<string, StateChange>} */
  const latest = new Map();
  for (const change of changes) {
    if (change.sequence > sequence) break;
    if (change.item) latest.set(change.id, change);
    else latest.delete(change.id);
  }
  return latest;
}

/**
 * The items with each one's children directly after it.
 * @param {Map<string, StateChange>} items
 */
function inTreeOrder(items) {
  /** @type {Map<StateChange | undefined, StateChange[]>} */
  const children = new Map();
  for (const change of items.values()) {
    const parent = change.item?.parent ? items.get(change.item.parent) : undefined;
    const siblings = children.get(parent);
    if (siblings) siblings.push(change);
    else children.set(parent, [change]);
  }
  /** @type {{change: StateChange, depth: number}[]} */
  const ordered = [];
  /** @type {(parent: StateChange | undefined, depth: number) => void} */
  const visit = (parent, depth) => {
    for (const change of children.get(parent) ?? []) {
      ordered.push({ change, depth });
      visit(change, depth + 1);
    }
  };
  visit(undefined, 0);
  return ordered;
}

/**
 * @param {number} used
 * @param {number | null | undefined} budget
 */
function budgetElement(used, budget) {
  if (!budget) return element("small", "", `${exactNumber(used)} tokens used`);
  const bar = Object.assign(element("progress", ""), { max: budget, value: used, ariaLabel: "Budget used" });
  return element("small", "", bar, `${exactNumber(used)} of ${exactNumber(budget)} tokens`);
}

/**
 * @param {StateSection} section
 * @param {StateItem} item
 */
function itemElement(section, item) {
  return element(
    "li",
    "item",
    element("span", "text", section === "mode" ? badge(item.text) : item.text),
    item.status && badge(item.status),
    item.detail && element("small", "", item.detail),
    typeof item.tokens_used === "number" && budgetElement(item.tokens_used, item.token_budget),
  );
}

/**
 * Returns the function that shows one section as it stood after an event.
 * @param {StateSection} section
 * @param {StateChange[]} allChanges
 */
function stateSection(section, allChanges) {
  const changes = allChanges.filter((change) => change.section === section);
  const list = select(`#${section} ul`, HTMLElement);
  const tally = select(`#${section} h3 small`, HTMLElement);
  const more = element("button", "more");
  list.after(more);
  let limit = ITEMS_PER_STEP;
  let shownAt = 0;

  /** @param {number} sequence */
  function show(sequence) {
    shownAt = sequence;
    const items = inTreeOrder(itemsAt(changes, sequence));
    list.replaceChildren();
    for (const { change, depth } of items.slice(0, limit)) {
      if (!change.item) continue;
      const row = list.appendChild(itemElement(section, change.item));
      row.classList.toggle("changed", change.sequence === sequence);
      row.style.setProperty("--depth", String(Math.min(depth, MAX_INDENT)));
    }
    if (section === "tasks") {
      const completed = items.filter(({ change }) => change.item?.status === "completed").length;
      setContent(
        tally,
        items.length > 0 && `${exactNumber(completed)} of ${exactNumber(items.length)} completed`,
      );
    } else {
      setContent(tally, items.length > 1 && exactNumber(items.length));
    }
    more.hidden = items.length <= limit;
    setContent(more, `Show more (${exactNumber(items.length - limit)} left)`);
  }

  more.addEventListener("click", () => {
    limit *= 4;
    show(shownAt);
  });
  return show;
}
