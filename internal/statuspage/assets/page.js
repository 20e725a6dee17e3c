// Draws /page/state. Everything from mail or the model enters the page as a text node, never as markup.

const refreshMilliseconds = 2000;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// show leaves a part alone unless it changed, which keeps a selection or a focused button.
function show(id, ...children) {
  const part = document.getElementById(id);
  const fresh = part.cloneNode();
  fresh.append(...children.filter(Boolean));
  if (!fresh.isEqualNode(part)) part.replaceWith(fresh);
}

const line = (text, className) => text && element("p", className, text);
const round = (value) => Number(value.toPrecision(value < 10 ? 2 : 3)).toLocaleString();

function when(time) {
  if (!time) return "";
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { ...(today ? {} : { month: "short", day: "numeric" }), hour: "2-digit", minute: "2-digit" });
}

function duration(seconds) {
  if (seconds < 90) return `${Math.round(seconds)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${round(seconds / 3600)} h`;
}

// A column is a heading, a function that gives a cell's content, and an optional class.
function table(rows, whenEmpty, columns) {
  if (rows.length === 0) return line(whenEmpty, "faint");
  const cell = (row, [heading, content, className]) => {
    const node = element("td", className, ...[content(row)].flat());
    node.dataset.label = heading;
    return node;
  };
  return element("table", "",
    element("thead", "", element("tr", "", ...columns.map(([heading]) => element("th", "", heading)))),
    element("tbody", "", ...rows.map((row) => element("tr", "", ...columns.map((column) => cell(row, column))))));
}

function button(label, job, action) {
  const node = element("button", "", label);
  node.dataset.url = `page/jobs/${job.id}/${action}`;
  node.addEventListener("click", async () => {
    try {
      await request(node.dataset.url, { method: "POST" });
    } catch (error) {
      alert(error.message);
    }
    await refresh();
  });
  return node;
}

const about = (item) => [
  line(item.subject || "(no subject)"), line(item.from, "faint"), line(item.note, "bad"), line(item.delivery_note, "bad"),
];

function drawJobs(state) {
  const waiting = state.jobs.filter((job) => !job.finished);
  show("queue",
    table(waiting, "Nothing is waiting.", [
      ["Job", (job) => job.id],
      ["Question", about, "wide"],
      ["State", (job) => (job.backend === "remote" ? `${job.state}, remote` : job.state)],
      ["Tokens", (job) => job.tokens.toLocaleString()],
      ["Expected", (job) => (job.late ? element("span", "bad", `${when(job.expected)}, late`) : when(job.expected))],
      ["Due", (job) => when(job.deadline)],
      ["", (job) => [job.state === "queued" && button("Run now", job, "now"), button("Cancel", job, "cancel")]],
    ]),
    state.waiting > waiting.length && line(`… and ${state.waiting - waiting.length} more.`, "faint"));
  show("ended", table(state.jobs.filter((job) => job.finished), "No job has ended yet.", [
    ["Job", (job) => job.id],
    ["Question", about, "wide"],
    ["State", (job) => job.state],
    ["Tokens", (job) => job.tokens.toLocaleString()],
    ["Took", (job) => duration(job.seconds)],
    ["Ended", (job) => when(job.finished)],
    ["Reply", (job) => job.delivery],
  ]));
  show("answers", ...(state.answers ?? []).map((answer) => element("section", "",
    element("h2", "", `Job ${answer.job}, so far`),
    element("div", "growing", line(answer.content), line(answer.reasoning || (!answer.content && "Reading the question…"), "faint")))));
}

function drawPlot({ title, unit, points }) {
  if (points.length < 2) return element("figure", "", element("figcaption", "", title), line("No figures yet.", "faint"));
  const [first, last] = [points[0][0], points.at(-1)[0]];
  const peak = Math.max(...points.map(([, value]) => value));
  const path = points.map(([time, value]) => `${100 * (time - first) / (last - first)},${100 - 95 * value / (peak || 1)}`).join(" ");
  return element("figure", "",
    element("figcaption", "", title, line(`${round(points.at(-1)[1])} ${unit}; at most ${round(peak)}`, "faint")),
    shape("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": title },
      shape("polygon", { points: `0,100 ${path} 100,100` }), shape("polyline", { points: path })),
    element("div", "axis faint", element("span", "", when(first * 1000)), element("span", "", when(last * 1000))));
}

function draw(state) {
  show("summary",
    ...state.models.flatMap((model) => [
      line(model.name + (model.tokens_per_second ? `, ${round(model.tokens_per_second)} tokens a second` : ""), "faint"),
      line(model.paused && `Paused: ${model.paused}`, "bad"),
    ]),
    state.unsent > 0 && line(`Mails waiting to go out: ${state.unsent}`, "bad"));
  drawJobs(state);
  show("plots", ...state.plots.map(drawPlot));
  show("machine", ...(state.plan || "There is no local model.").split("; ").map((part) => line(part)),
    ...state.notes.map((note) => line(note, "faint")));
  show("mail", table((state.mail ?? []).toReversed(), "No mail yet.", [
    ["Came", (mail) => when(mail.received)],
    ["Mail", about, "wide"],
    ["Decision", (mail) => [line(mail.outcome ? `${mail.action}: ${mail.outcome}` : mail.action), line(mail.reason, "faint")], "wide"],
  ]));
}

async function request(path, options) {
  // The origin leaves out a password that the address bar may hold, which fetch would refuse.
  const response = await fetch(`${location.origin}/${path}`, options);
  if (!response.ok) throw new Error(await response.text());
  return response;
}

async function refresh() {
  const problem = document.getElementById("problem");
  try {
    draw(await (await request("page/state")).json());
    problem.hidden = true;
  } catch (error) {
    problem.textContent = `nightmail does not answer, so this page is out of date: ${error.message}`;
    problem.hidden = false;
  }
}

for (;;) {
  if (!document.hidden) await refresh();
  await new Promise((resolve) => setTimeout(resolve, refreshMilliseconds));
}
