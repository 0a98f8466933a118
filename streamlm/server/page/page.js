// Text from the model only ever becomes text nodes, so markup in it stays text.

const POLL_MILLISECONDS = 1000;
const CHART_POINTS = 120;
const OFFERS = 6;
const TALLEST_SURPRISE = 7;
const TONES = [[2, "calm"], [3.5, "mild"], [5, "high"]];
const END = "</s>";

const $ = (id) => document.getElementById(id);
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;
const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;
const percent = new Intl.NumberFormat("en", { style: "percent", maximumSignificantDigits: 2 }).format;
const visible = (token) => token.replaceAll(" ", "␣");

let stats = null;
let tokens = [];
let picked = null; // null follows the most surprising word
const samples = [];

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

async function request(route, body) {
  const headers = { "Content-Type": "application/json" };
  if (sessionStorage.token) headers.Authorization = `Bearer ${sessionStorage.token}`;
  const options = body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers };
  const response = await fetch(`v1/${route}`, options).catch(() => {
    throw new Error("the server does not answer; this page will carry on when it is back");
  });
  const answer = await response.json();
  const wasHidden = $("unlock").hidden;
  $("unlock").hidden = response.status !== 401;
  if (response.status === 401 && wasHidden) $("token").focus();
  if (response.status === 401 && !headers.Authorization) throw new Error("");
  if (!response.ok) throw new Error(answer.error);
  return answer.results ?? answer;
}

const estimate = (route, body) => request(route, { ...body, smoothing: $("smoothing").value });

function say(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text; // or a screen reader would repeat it
}

// Runs one job at a time, and once more if it was asked for meanwhile, so the last answer is for the last key.
function latest(job) {
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    while (wanted) {
      wanted = false;
      await job().catch((error) => say("problem", error.message));
    }
    running = false;
  };
}

// A row is one stop for Tab. Its buttons are reused, so a commit takes away neither the focus nor a click under way.
function fillRow(row, items, stop, draw) {
  const focused = [...row.children].indexOf(document.activeElement);
  while (row.children.length > items.length) row.lastChild.remove();
  while (row.children.length < items.length) row.append(element("button", ""));
  const current = Math.min(focused < 0 ? stop : focused, items.length - 1);
  items.forEach((item, index) => {
    row.children[index].tabIndex = index === current ? 0 : -1;
    draw(row.children[index], item, index);
  });
  if (focused >= items.length) (row.lastChild ?? $("line")).focus();
}

function moveInRow({ key, currentTarget: row, target }) {
  const next = {
    ArrowLeft: target.previousElementSibling,
    ArrowRight: target.nextElementSibling,
    Home: row.firstElementChild,
    End: row.lastElementChild,
    Escape: $("line"),
  }[key];
  next?.focus();
  if (next?.matches(".word")) next.click();
  return !next;
}

function setLine(text) {
  $("line").value = text;
  $("line").focus();
  picked = null;
  refresh();
}

function showOffers(row, predictions, before) {
  const gap = stats.tokenizer === "chars" ? "" : " ";
  const start = gap ? before.replace(/(?<=\S)$/, gap) : before;
  fillRow(row, predictions, 0, (button, { word, prob }) => {
    const share = element("small", "", prob < 0.0001 ? "<0.01%" : percent(prob));
    button.className = "offer";
    button.replaceChildren(element("span", "text", visible(word)), " ", share);
    button.style.setProperty("--share", `${100 * prob}%`);
    button.title = word === END ? "The end of the line" : "";
    button.onclick = () => setLine(word === END ? before : start + word + gap);
  });
}

function pickedIndex() {
  const surprises = tokens.slice(0, -1).map(({ surprise }) => surprise ?? Infinity);
  return Math.min(picked ?? Math.max(surprises.indexOf(Math.max(...surprises)), 0), tokens.length - 1);
}

function showWords() {
  const chosen = pickedIndex();
  fillRow($("words"), tokens, chosen, (button, { token, surprise, unknown }, index) => {
    const size = surprise ?? Infinity;
    const tone = TONES.find(([below]) => size < below)?.[1] ?? "extreme";
    const figure = surprise?.toFixed(1) ?? "∞";
    const parts = [element("small", "", figure), element("span", "bar"), element("span", "text", visible(token))];
    button.className = `word ${tone}${unknown ? " unknown" : ""}`;
    button.replaceChildren(...parts);
    button.style.setProperty("--share", Math.min(size / TALLEST_SURPRISE, 1));
    button.setAttribute("aria-label", `${visible(token)}, surprise ${figure}${unknown ? ", unknown" : ""}`);
    button.setAttribute("aria-pressed", index === chosen);
    button.onclick = () => {
      picked = index;
      showWords();
    };
  });
  showCounts();
}

function chanceText({ surprise, unknown }) {
  const note = unknown ? " It is new to the model, so it counts as <unk>." : "";
  if (surprise === null) return ` has no chance here, by this estimator.${note}`;
  if ($("smoothing").value === "stupid-backoff") return ` scores ${rounded(10 ** -surprise)} here.${note}`;
  return ` has a chance of ${surprise < 1 ? percent(10 ** -surprise) : `1 in ${rounded(10 ** surprise)}`} here.${note}`;
}

const showCounts = latest(async () => {
  const index = pickedIndex();
  const chosen = tokens[index];
  if (!chosen) {
    $("evidence").hidden = true;
    return say("chance", "Type a line to see how often the model has met each word after those before it.");
  }
  const line = ["<s>", ...tokens.slice(0, index + 1).map(({ token, unknown }) => (unknown ? "<unk>" : token))];
  const longest = line.slice(-stats.order);
  const ngrams = longest.map((_, start) => longest.slice(start));
  const contexts = ngrams.slice(0, -1).map((ngram) => ngram.slice(0, -1));
  const counts = (await request("count", { lines: [...ngrams, ...contexts] })).map(({ count }) => count);
  const rows = ngrams.map((ngram, row) => {
    const [seen, total] = [counts[row], counts[ngrams.length + row] ?? stats.tokens];
    const context = contexts[row] ? element("span", "text", contexts[row].map(visible).join(" ")) : "anything";
    const cells = [context, whole(seen), whole(total), total ? percent(seen / total) : "–"];
    const look = !seen ? "unseen" : ngram.length === chosen.matched ? "longest" : "";
    return element("tr", look, ...cells.map((cell) => element("td", "", cell)));
  });
  $("chance").replaceChildren(element("span", "text", visible(chosen.token)), chanceText(chosen));
  $("counts").replaceChildren(...rows);
  $("evidence").hidden = false;
});

function summaryText({ perplexity, log10, oov }) {
  const figures = log10 === null ? "impossible" : `perplexity ${rounded(perplexity)} · log10 ${log10.toFixed(2)}`;
  return oov ? `${figures} · ${oov} unknown` : figures;
}

const refresh = latest(async () => {
  if (!stats) return;
  const text = $("line").value;
  const prefix = stats.tokenizer === "chars" ? "" : text.match(/\S*$/)[0];
  const before = text.slice(0, text.length - prefix.length);
  const [[scored], next, completions] = await Promise.all([
    text.trim() ? estimate("score", { lines: [text], explain: true }) : [],
    estimate("predict", { text, k: OFFERS }),
    prefix ? estimate("predict", { text: before, prefix, k: OFFERS }) : [],
  ]);
  say("problem", "");
  say("summary", scored ? summaryText(scored) : "");
  tokens = scored?.explain ?? [];
  showWords();
  showOffers($("suggestions"), next, text);
  showOffers($("completions"), completions, before);
  $("completions").parentElement.hidden = stats.tokenizer === "chars";
});

function showGrowth() {
  const unit = stats.bytes < 1e9 ? [1e6, "MB"] : [1e9, "GB"];
  say("about", `order ${stats.order} · ${stats.tokenizer} tokenizer · ${rounded(stats.bytes / unit[0])} ${unit[1]}`);
  for (const name of ["lines", "tokens", "vocabulary"]) say(name, whole(stats[name]));
  say("ngrams", whole(stats.ngrams.reduce((sum, count) => sum + count)));

  samples.push({ seconds: performance.now() / 1000, lines: stats.lines });
  if (samples.length > CHART_POINTS) samples.shift();
  const [first, recent, last] = [samples[0], samples.at(-5) ?? samples[0], samples.at(-1)];
  const rate = (last.lines - recent.lines) / (last.seconds - recent.seconds);
  say("pace", rate > 0 ? `▲ ${rounded(rate)} lines/s` : "waiting for text");
  say("growth", `${whole(last.lines - first.lines)} lines learnt in the last ${whole(last.seconds - first.seconds)} s`);

  const sizes = samples.map(({ lines }) => lines);
  const [least, most] = [Math.min(...sizes), Math.max(...sizes)];
  const height = (size) => 29 - (28 * (size - least)) / (most - least || 1);
  const points = sizes.map((size, index) => `${(100 * index) / (sizes.length - 1 || 1)},${height(size)}`).join(" ");
  $("curve").setAttribute("points", points);
  $("area").setAttribute("points", `0,30 ${points} 100,30`);
}

const poll = latest(async () => {
  const before = stats;
  stats = await request("stats").catch((error) => {
    stats = null;
    throw error;
  });
  showGrowth();
  if (stats.tokens !== before?.tokens || `${stats.ngrams}` !== `${before.ngrams}`) refresh();
});

$("line").oninput = () => {
  picked = null;
  refresh();
};
$("line").onkeydown = ({ key, isComposing }) => {
  if (key !== "ArrowDown" || isComposing) return true;
  document.querySelector(".offers [tabindex='0']")?.focus();
  return false;
};
$("smoothing").onchange = refresh;
$("finish").onclick = latest(async () => {
  const [{ text }] = await estimate("generate", { prompt: $("line").value, max_tokens: 20, temperature: 0.8 });
  setLine(text);
});
$("unlock").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.token = $("token").value.trim();
  $("token").value = "";
  $("line").focus();
  poll();
};
for (const row of document.querySelectorAll("[role=toolbar]")) row.onkeydown = moveInRow;

poll();
setInterval(() => document.hidden || poll(), POLL_MILLISECONDS);
