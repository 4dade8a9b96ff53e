// Bringing the page to life. Without this it still has its figures, sketches and tables.

const data = await unpack();
const section = document.getElementById("explorer");
const explorer = section && new Explorer(data, section);

for (const figure of document.querySelectorAll("figure[data-whole]")) {
  const plot = data.wholes[figure.dataset.whole][figure.dataset.part];
  figure.querySelector(".lc-sketch").before(chart(data, plot, 250));
}

document.querySelector(".download").onclick = () => download(data, data.listings[explorer?.grouping.value ?? 0]);

for (const link of document.querySelectorAll(".mentions a")) {
  link.onclick = () => explorer.follow(link.closest("[data-flag]").dataset, link.dataset.entry);
}

// Paper cannot be clicked, so it gets the numbers and many more rows.
for (const [event, printing] of [["beforeprint", true], ["afterprint", false]]) {
  addEventListener(event, () => {
    explorer?.setPrinting(printing);
    for (const steps of document.querySelectorAll("details.steps")) steps.open ||= printing;
  });
}

document.documentElement.dataset.ready = "true";
