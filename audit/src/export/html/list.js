// @ts-check
// A list that can be searched, filtered and walked by keyboard. However long it is, only the rows
// around the visible ones are in the document.

const ROWS_PER_STEP = 40;
const MAX_ROWS = 4 * ROWS_PER_STEP;
/** More rows are added when the view comes within this many pixels of an end. */
const SCROLL_MARGIN = 500;
/** @type {Record<string, number | undefined>} */
const KEY_STEPS = {
  ArrowDown: 1,
  j: 1,
  ArrowUp: -1,
  k: -1,
  PageDown: 10,
  PageUp: -10,
  End: Infinity,
  Home: -Infinity,
};

/**
 * @template T
 * @typedef {object} ListSource
 * @property {T[]} items In order of sequence.
 * @property {Record<string, (item: T) => boolean>} filters By label. The first is on at the start.
 * @property {(item: T) => (string | null | undefined)[]} texts What a search looks through.
 * @property {(item: T, pattern: RegExp?, unfolded: boolean) => HTMLElement} render
 */

/** @template {{sequence: number}} T */
class RowList {
  #source;
  #onPick;
  #onNarrow;
  #search;
  #filters;
  #count;
  #rows;
  /** @type {RegExp?} */
  #pattern = null;
  /** @type {T[]} The items that pass the search and the filter. */
  #shown = [];
  /** The index in `#shown` of the first row in the document. */
  #first = 0;
  /** The index in `#shown` of the row that the Tab key reaches. */
  #active = 0;
  #sequence = -1;
  /** @type {Set<T>} */
  #unfolded = new Set();

  /**
   * @param {string} id The element that holds the list's controls and rows.
   * @param {ListSource<T>} source
   * @param {(sequence: number, isClick: boolean) => void} onPick Called when the reader moves to a row.
   * @param {(isClick: boolean) => void} onNarrow Called when the reader changes the filter or the search.
   */
  constructor(id, source, onPick, onNarrow) {
    this.#onNarrow = onNarrow;
    this.#source = source;
    this.#onPick = onPick;
    this.#search = select(`#${id} .search`, HTMLInputElement);
    this.#count = select(`#${id} .count`, HTMLElement);
    this.#rows = select(`#${id} .rows`, HTMLElement);
    this.#filters = Object.entries(source.filters)
      .filter(([label, passes]) => label === "All" || source.items.some(passes))
      .map(([label, passes], index) => {
        const radio = element("input", "");
        Object.assign(radio, { type: "radio", name: id, value: label, checked: index === 0 });
        const count = element("small", "");
        select(`#${id} .filters`, HTMLElement).append(element("label", "", radio, label, count));
        return { radio, count, passes };
      });

    select(`#${id} .controls`, HTMLElement).addEventListener("input", (event) => {
      this.#narrow();
      this.#onNarrow(event.target !== this.#search);
    });
    this.#search.addEventListener("keydown", (event) => {
      if (event.key === "Enter") this.#pick(this.#active);
    });
    this.#rows.addEventListener("scroll", () => this.#extend());
    this.#rows.addEventListener("click", (event) => this.#clicked(event));
    this.#rows.addEventListener("keydown", (event) => this.#pressed(event));
    this.#narrow();
  }

  /** The search, and the filter unless that is the first. */
  get narrowing() {
    const filter = this.#filters.slice(1).find(({ radio }) => radio.checked);
    return { filter: filter?.radio.value ?? "", search: this.#search.value };
  }

  set narrowing({ filter, search }) {
    const chosen = this.#filters.find(({ radio }) => radio.value === filter) ?? this.#filters[0];
    if (chosen.radio.checked && search === this.#search.value) return;
    chosen.radio.checked = true;
    this.#search.value = search;
    this.#narrow();
  }

  /** @param {number} sequence */
  shows(sequence) {
    return this.#shown[indexAt(this.#shown, sequence)]?.sequence === sequence;
  }

  focusSearch() {
    this.#search.focus();
    this.#search.select();
  }

  /**
   * Marks the row of `sequence` and scrolls to it, or to the nearest row before it.
   * @param {number} sequence
   */
  reveal(sequence) {
    this.#sequence = sequence;
    // Rows can share a sequence: stay on the one that the reader picked.
    if (this.#shown[this.#active]?.sequence !== sequence) {
      this.#active = Math.max(0, indexAt(this.#shown, sequence));
    }
    if (!this.#row(this.#active)) this.#renderAround(this.#active);
    this.#markRows();
    const row = this.#row(this.#active);
    if (row) this.#scrollTo(row);
  }

  /**
   * Scrolls as little as it can to a row that is near, and leaves some room above one that is far.
   * `scrollIntoView` would also move the page, taking the slider away from under the pointer.
   * @param {HTMLElement} row
   */
  #scrollTo({ offsetTop, offsetHeight }) {
    const { scrollTop, clientHeight } = this.#rows;
    const isNear = offsetTop + offsetHeight >= scrollTop - 1 && offsetTop <= scrollTop + clientHeight + 1;
    const wanted = isNear ? scrollTop : offsetTop - clientHeight / 3;
    this.#rows.scrollTop = Math.min(offsetTop, Math.max(wanted, offsetTop + offsetHeight - clientHeight));
  }

  #narrow() {
    const pattern = searchPattern(this.#search.value);
    const { items, texts } = this.#source;
    const found = pattern
      ? items.filter((item) => texts(item).some((text) => text && text.search(pattern) >= 0))
      : items;
    for (const { radio, count, passes } of this.#filters) {
      const passing = found.filter(passes);
      setContent(count, exactNumber(passing.length));
      if (radio.checked) this.#shown = passing;
    }
    this.#pattern = pattern;
    setContent(this.#count, `${exactNumber(this.#shown.length)} of ${exactNumber(items.length)}`);
    this.#active = 0;
    this.#renderAround(0);
    this.#rows.scrollTop = 0;
    // With the search lifted, the picked row is seen among its neighbours, if the filter lets it through.
    if (!pattern && this.shows(this.#sequence)) this.reveal(this.#sequence);
  }

  /** @param {number} index */
  #row(index) {
    const row = this.#rows.children[index - this.#first];
    return row instanceof HTMLElement ? row : null;
  }

  /**
   * @param {number} from
   * @param {number} to
   */
  #render(from, to) {
    return this.#shown.slice(from, to).map((item) => {
      const row = this.#source.render(item, this.#pattern, this.#unfolded.has(item));
      row.dataset.sequence = String(item.sequence);
      return row;
    });
  }

  /** @param {number} index */
  #renderAround(index) {
    this.#first = Math.max(0, index - ROWS_PER_STEP);
    this.#rows.replaceChildren(...this.#render(this.#first, index + ROWS_PER_STEP));
    this.#markRows();
  }

  #markRows() {
    const count = this.#rows.children.length;
    const reachable = Math.min(Math.max(this.#active, this.#first), this.#first + count - 1);
    for (let index = this.#first; index < this.#first + count; index++) {
      const row = this.#row(index);
      if (!row) continue;
      row.tabIndex = index === reachable ? 0 : -1;
      row.ariaCurrent = this.#shown[index].sequence === this.#sequence ? "true" : null;
    }
  }

  /** Adds rows at the end that the view is nearing, and drops as many from the other. */
  #extend() {
    const rows = this.#rows;
    const end = this.#first + rows.children.length;
    const nearsTop = this.#first > 0 && rows.scrollTop < SCROLL_MARGIN;
    const nearsEnd =
      end < this.#shown.length && rows.scrollHeight - rows.scrollTop - rows.clientHeight < SCROLL_MARGIN;
    const anchor = this.#row(nearsTop ? this.#first : end - 1);
    if (!anchor || !(nearsTop || nearsEnd)) return;
    const offset = anchor.offsetTop - rows.scrollTop;
    const hadFocus = rows.contains(document.activeElement);
    if (nearsTop) {
      const from = Math.max(0, this.#first - ROWS_PER_STEP);
      rows.prepend(...this.#render(from, this.#first));
      this.#first = from;
      while (rows.children.length > MAX_ROWS) rows.lastElementChild?.remove();
    } else {
      rows.append(...this.#render(end, end + ROWS_PER_STEP));
      for (; rows.children.length > MAX_ROWS; this.#first++) rows.firstElementChild?.remove();
    }
    rows.scrollTop = anchor.offsetTop - offset;
    this.#markRows();
    if (hadFocus && !rows.contains(document.activeElement)) anchor.focus({ preventScroll: true });
  }

  /** @param {Event} event */
  #indexOf(event) {
    const position = [...this.#rows.children].findIndex((row) => event.composedPath().includes(row));
    return position < 0 ? null : this.#first + position;
  }

  /** @param {number} index */
  #pick(index, isClick = false) {
    if (this.#shown.length === 0) return;
    this.#active = Math.min(Math.max(index, 0), this.#shown.length - 1);
    this.#onPick(this.#shown[this.#active].sequence, isClick);
    this.#row(this.#active)?.focus({ preventScroll: true });
  }

  /** @param {number} index */
  #toggleFold(index) {
    const item = this.#shown[index];
    if (!this.#unfolded.delete(item)) this.#unfolded.add(item);
    this.#row(index)?.replaceWith(...this.#render(index, index + 1));
    this.#pick(index);
  }

  /** @param {MouseEvent} event */
  #clicked(event) {
    const index = this.#indexOf(event);
    if (index === null || event.target instanceof HTMLAnchorElement) return;
    if (event.target instanceof HTMLButtonElement) return this.#toggleFold(index);
    // The reader may be selecting text deep in a long row, so the view stays where it is.
    const { scrollTop } = this.#rows;
    this.#pick(index, true);
    this.#rows.scrollTop = scrollTop;
  }

  /**
   * Space is left to the browser, which scrolls with it through a row taller than the view.
   * @param {KeyboardEvent} event
   */
  #pressed(event) {
    const index = this.#indexOf(event);
    if (index === null || event.ctrlKey || event.metaKey || event.altKey) return;
    const step = KEY_STEPS[event.key];
    if (step) this.#pick(index + step);
    else if (event.key === "Enter") this.#toggleFold(index);
    else return;
    event.preventDefault();
    this.#rows.scrollIntoView({ block: "nearest" });
  }
}
