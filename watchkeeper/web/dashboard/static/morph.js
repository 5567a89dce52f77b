// Makes an element like its freshly rendered twin, keeping the nodes that stay, and with them focus and selection.

// The person sets these, and the server knows nothing of them.
const THEIRS = ['open', 'data-armed', 'aria-busy', 'data-moved', 'tabindex']

// A button is never made into one that does something else.
const identity = (node) => [node.nodeName, node.id, node.dataset?.post, node.nodeName === 'BUTTON' && node.value].join()

export function morph(node, fresh) {
  if (node.isEqualNode(fresh)) return
  if (node.nodeType !== Node.ELEMENT_NODE) return void (node.nodeValue = fresh.nodeValue)
  for (const { name } of [...node.attributes]) {
    if (!fresh.hasAttribute(name) && !THEIRS.includes(name)) node.removeAttribute(name)
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value)
  }
  morphChildren(node, fresh)
}

function morphChildren(parent, fresh) {
  const unused = Map.groupBy(parent.childNodes, identity)
  const wanted = [...fresh.childNodes].map((child) => {
    const old = unused.get(identity(child))?.shift()
    if (old) morph(old, child)
    return old ?? child
  })
  for (const old of [...unused.values()].flat()) {
    // Not to a neighbour, which a second Enter would press. Tab goes on from here.
    if (old.contains(document.activeElement)) Object.assign(parent, { tabIndex: -1 }).focus({ preventScroll: true })
    old.remove()
  }
  // Moving a node takes the focus from it, so the others are placed around the one that has it.
  const focused = wanted.find((child) => child.contains(document.activeElement))
  let next = null
  for (const child of wanted.reverse()) {
    if (child !== focused && (child.parentNode !== parent || child.nextSibling !== next)) parent.insertBefore(child, next)
    next = child
  }
}
