import { useLayoutEffect, useRef, useState } from "preact/hooks";

const slackPixels = 24;

/** The share of the scroller that the end of the last reply keeps, however much stands under it. */
const replyShare = 0.35;

function endOf(element: HTMLElement): number {
  const end = element.scrollHeight - element.clientHeight;
  const reply = [...element.querySelectorAll(".reply")].at(-1);
  if (!reply) return end;
  const replyEnd = element.scrollTop + reply.getBoundingClientRect().bottom - element.getBoundingClientRect().top;
  return Math.min(end, replyEnd - replyShare * element.clientHeight);
}

/** Keeps a scroller at the end of its only child as that grows, until the reader scrolls up. */
export function useFollow<T extends HTMLElement>() {
  const scroller = useRef<T>(null);
  const following = useRef(true);
  const [behind, setBehind] = useState(false);
  const setFollowing = (value: boolean) => {
    following.current = value;
    setBehind(!value);
  };
  const catchUp = () => {
    setFollowing(true);
    scroller.current?.scrollTo({ top: endOf(scroller.current) });
  };
  useLayoutEffect(() => {
    const element = scroller.current;
    if (!element?.firstElementChild) return;
    let lastTop = 0;
    let lastSize = 0;
    // A scroll event comes a frame late, so the observer checks for itself.
    const noteScroll = () => {
      if (endOf(element) - element.scrollTop < slackPixels) setFollowing(true);
      else if (element.scrollTop < lastTop) setFollowing(false);
      lastTop = element.scrollTop;
    };
    const observer = new ResizeObserver(() => {
      noteScroll();
      // A reader who went on to the figures is not pulled back, unless the window has changed.
      const size = element.clientWidth;
      if (following.current && (endOf(element) > element.scrollTop || size !== lastSize)) catchUp();
      lastSize = size;
      lastTop = element.scrollTop;
    });
    observer.observe(element);
    observer.observe(element.firstElementChild);
    element.addEventListener("scroll", noteScroll);
    return () => {
      observer.disconnect();
      element.removeEventListener("scroll", noteScroll);
    };
  }, []);
  return { scroller, behind, catchUp };
}
