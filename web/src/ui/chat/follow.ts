import { useLayoutEffect, useRef, useState } from "preact/hooks";

const slackPixels = 24;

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
    scroller.current?.scrollTo({ top: scroller.current.scrollHeight });
  };
  useLayoutEffect(() => {
    const element = scroller.current;
    if (!element?.firstElementChild) return;
    let lastTop = 0;
    // A scroll event comes a frame late, so the observer checks for itself.
    const noteScroll = () => {
      if (element.scrollHeight - element.scrollTop - element.clientHeight < slackPixels) setFollowing(true);
      else if (element.scrollTop < lastTop) setFollowing(false);
      lastTop = element.scrollTop;
    };
    const observer = new ResizeObserver(() => {
      noteScroll();
      if (following.current) catchUp();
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
